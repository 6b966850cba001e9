"""Detectron2's default trainer with this project's evaluators, and a resume that is whole."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer
from detectron2.engine.train_loop import TrainerBase
from detectron2.evaluation import DatasetEvaluator, DatasetEvaluators

from ..data.labels import Labels
from .evaluators import coco_evaluators, uncertainty_evaluators


class Trainer(DefaultTrainer):
    def __init__(self, cfg: CfgNode) -> None:
        # Detectron2's mixed precision needs CUDA. On a CPU, bfloat16 needs no loss scaling.
        self._bfloat16 = cfg.SOLVER.AMP.ENABLED and cfg.MODEL.DEVICE == "cpu"
        if self._bfloat16:
            cfg = cfg.clone()
            cfg.merge_from_list(["SOLVER.AMP.ENABLED", False])
        super().__init__(cfg)

    def run_step(self) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bfloat16):
            super().run_step()

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
        labels = Labels(dataset_name)
        return DatasetEvaluators(uncertainty_evaluators(cfg, labels) + coco_evaluators(cfg, labels))

    # Detectron2 0.6 leaves the optimizer out of its checkpoints, and its main branch can't read
    # a checkpoint without one. These two methods write the main branch's layout and read both.
    def state_dict(self) -> dict[str, Any]:
        return {**TrainerBase.state_dict(self), "_trainer": self._trainer.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        TrainerBase.load_state_dict(self, state_dict)
        if "_trainer" in state_dict:
            self._trainer.load_state_dict(state_dict["_trainer"])
        else:
            # The scheduler knows its step, but only passes it on after the next one.
            rates = self.scheduler.get_lr()
            for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate
