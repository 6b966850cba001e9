"""A training run and an evaluation run."""

from collections.abc import Sequence
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.evaluation import verify_results
from detectron2.utils import comm

from .checkpoints import load_for_inference
from .trainer import Trainer


def evaluate(cfg: CfgNode, resume: bool = False) -> dict[str, Any]:
    """Run trained weights on `DATASETS.TEST`, and return the evaluators' figures."""
    model = Trainer.build_model(cfg)
    load_for_inference(model, cfg, resume)
    results = Trainer.test(cfg, model)
    if comm.is_main_process():
        verify_results(cfg, results)
    return results


def train(cfg: CfgNode, resume: bool = False, hooks: Sequence[HookBase] = ()) -> None:
    """Train on `DATASETS.TRAIN`, then evaluate on `DATASETS.TEST`."""
    trainer = Trainer(cfg)
    trainer.register_hooks(hooks)
    trainer.resume_or_load(resume=resume)
    trainer.train()
