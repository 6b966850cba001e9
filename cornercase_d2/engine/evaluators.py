"""The evaluators that suit a config's model and a data set's labels."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.evaluation import COCOEvaluator, DatasetEvaluator
from detectron2.structures import Instances
from detectron2.utils import comm

from cornercase.inference.distributed import on_all
from cornercase.io.labels import Labels
from uad_d2 import UAD, UncertaintyEvaluator

from ..config import matcher_of
from ..data.catalog import labels_of
from ..evaluation import CornerCaseEvaluator, StreamingCOCOEvaluator
from ..modeling import Sampler
from ..modeling.families import stand_in
from .classes import model_classes
from .configuration import architecture_of, builds


def samples(cfg: CfgNode) -> bool:
    """Whether the model that `Trainer` builds gives clusters and criteria."""
    return builds(cfg, Sampler) or stand_in(architecture_of(cfg)) is not None


def inference_folder(cfg: CfgNode, dataset_name: str) -> Path:
    return Path(cfg.OUTPUT_DIR, "inference", dataset_name)


def aligned_labels(cfg: CfgNode, dataset_name: str) -> Labels:
    return model_classes(cfg).align(labels_of(dataset_name))


def uncertainty_evaluators(cfg: CfgNode, labels: Labels) -> list[DatasetEvaluator]:
    evaluators: list[DatasetEvaluator] = []
    if samples(cfg):
        rules = asdict(matcher_of(cfg))
        evaluators.append(CornerCaseEvaluator(labels, inference_folder(cfg, labels.name), **rules))
    if builds(cfg, UAD) and not builds(cfg, Sampler) and labels.labelled:
        evaluators.append(CatalogEvaluator(UncertaintyEvaluator(labels.name), labels))
    return evaluators


def coco_evaluator(cfg: CfgNode, labels: Labels) -> DatasetEvaluator:
    folder = inference_folder(cfg, labels.name)
    if cfg.MODEL.KEYPOINT_ON:
        return CatalogEvaluator(COCOEvaluator(labels.name, output_dir=str(folder)), labels)
    return StreamingCOCOEvaluator(labels, folder)


class CatalogEvaluator(DatasetEvaluator):
    """Wraps an evaluator that reads the data set itself, and so counts classes in its order."""

    def __init__(self, evaluator: DatasetEvaluator, labels: Labels) -> None:
        self.evaluator, self._numbers = evaluator, labels.class_numbers

    def reset(self) -> None:
        self.evaluator.reset()

    def process(self, inputs: Sequence[dict[str, Any]], outputs: Sequence[dict[str, Any]]) -> None:
        if self._numbers is not None:
            outputs = [{**x, "instances": self._renumbered(x["instances"])} for x in outputs]
        self.evaluator.process(inputs, outputs)

    def _renumbered(self, found: Instances) -> Instances:
        numbers = found.pred_classes.new_tensor(self._numbers)[found.pred_classes]
        found = found[numbers >= 0]
        found.pred_classes = numbers[numbers >= 0]
        return found

    def evaluate(self) -> Any:
        # The ranks meet before and after, so that none waits in a group that has a timeout.
        on_all(lambda: None)
        return on_all(self.evaluator.evaluate)[comm.get_rank()]
