"""Training and evaluation, as `tools/train_net.py` runs them."""

from .checks import check_evaluation, check_output, check_training
from .configuration import load_config
from .evaluators import inference_folder
from .experiment import Experiment, load_experiment
from .noise import silence_false_alarms
from .runs import evaluate, load_trained, train, trained_model
from .trainer import Trainer

__all__ = [
    "Experiment",
    "Trainer",
    "check_evaluation",
    "check_output",
    "check_training",
    "evaluate",
    "inference_folder",
    "load_config",
    "load_experiment",
    "load_trained",
    "silence_false_alarms",
    "train",
    "trained_model",
]
