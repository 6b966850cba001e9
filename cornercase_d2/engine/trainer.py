"""Detectron2's default trainer with this project's evaluators, and a resume that is whole."""

from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer
from detectron2.engine.train_loop import TrainerBase
from detectron2.evaluation import COCOEvaluator, DatasetEvaluator, DatasetEvaluators
from detectron2.modeling import META_ARCH_REGISTRY

from ..config import with_defaults
from ..data.labels import Labels
from ..evaluation import CornerCaseEvaluator
from ..modeling import SamplingRCNN


def draws_samples(cfg: CfgNode) -> bool:
    architecture = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)
    return isinstance(architecture, type) and issubclass(architecture, SamplingRCNN)


def inference_folder(cfg: CfgNode, dataset_name: str) -> Path:
    return Path(cfg.OUTPUT_DIR, "inference", dataset_name)


def build_corner_case_evaluator(cfg: CfgNode, dataset_name: str) -> CornerCaseEvaluator:
    node = with_defaults(cfg).CORNER_CASE
    rules = {"iou_type": node.IOU_TYPE, "tp_iou": node.TP_IOU, "min_iou": node.MIN_IOU}
    return CornerCaseEvaluator(dataset_name, inference_folder(cfg, dataset_name), **rules)


class Trainer(DefaultTrainer):
    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
        evaluators: list[DatasetEvaluator] = []
        if draws_samples(cfg):
            evaluators.append(build_corner_case_evaluator(cfg, dataset_name))
        labels = Labels(dataset_name)
        if labels.labelled or labels.json_file is not None:
            # COCOEvaluator crashes on predicted masks where the ground truth has none.
            tasks = None if labels.has_masks else ("bbox",)
            folder = str(inference_folder(cfg, dataset_name))
            evaluators.append(COCOEvaluator(dataset_name, tasks, output_dir=folder))
        return DatasetEvaluators(evaluators)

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
            rates = self.scheduler.get_last_lr()
            for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate
