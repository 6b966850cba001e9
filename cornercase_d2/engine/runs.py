"""A training run and an evaluation run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.evaluation import verify_results
from detectron2.utils import comm
from torch import nn

from cornercase.inference.distributed import on_first
from cornercase.io.files import remove_leftovers
from cornercase.sources.training_images import TrainingImages

from .. import training_images
from ..checkpoints import load_strictly
from ..modeling import Sampler
from .classes import weights_path, with_recorded_names
from .evaluators import inference_folder
from .trainer import Trainer


def trained_model(
    cfg: CfgNode, resume: bool = False, trainer: type[Trainer] = Trainer
) -> nn.Module:
    """With MODEL.WEIGHTS or, with `resume`, the last checkpoint in OUTPUT_DIR if there is one."""
    return load_trained(cfg, resume, trainer)[0]


def load_trained(
    cfg: CfgNode, resume: bool = False, trainer: type[Trainer] = Trainer
) -> tuple[nn.Module, TrainingImages]:
    """`trained_model`, and its training images."""
    model = trainer.build_model(cfg)
    trained_on = load_strictly(model, weights_path(cfg, resume))
    trained_on = trained_on or training_images.of_datasets(cfg.DATASETS.TRAIN)
    if isinstance(model, Sampler):
        model.set_trained_on(trained_on)
    return model.eval(), trained_on


def evaluate(
    cfg: CfgNode, resume: bool = False, trainer: type[Trainer] = Trainer
) -> dict[str, Any]:
    """Run trained weights on `DATASETS.TEST`, and return the evaluators' figures."""
    cfg = with_recorded_names(cfg, resume)
    model = trained_model(cfg, resume, trainer)
    _tidy(cfg)
    results = trainer.test(cfg, model)
    if comm.is_main_process():
        verify_results(cfg, results)
    return results


def train(
    cfg: CfgNode,
    resume: bool = False,
    trainer: type[Trainer] = Trainer,
    hooks: Sequence[HookBase] = (),
) -> None:
    """Train on `DATASETS.TRAIN`, then evaluate on `DATASETS.TEST`."""
    _tidy(cfg, Path(cfg.OUTPUT_DIR))
    run = trainer(cfg)
    run.register_hooks(hooks)
    run.resume_or_load(resume=resume)
    run.train()


def _tidy(cfg: CfgNode, *more: Path) -> None:
    folders = [*(inference_folder(cfg, name) for name in cfg.DATASETS.TEST), *more]
    on_first(lambda: list(map(remove_leftovers, folders)))
