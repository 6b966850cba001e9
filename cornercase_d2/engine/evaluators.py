"""The evaluators that suit a config's model and a data set's labels."""

from dataclasses import asdict
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.evaluation import COCOEvaluator, DatasetEvaluator
from detectron2.modeling import META_ARCH_REGISTRY

from uad_d2 import UAD, UncertaintyEvaluator

from ..data.labels import Labels
from ..evaluation import CornerCaseEvaluator, StreamingCOCOEvaluator
from ..evaluation.judging import Judge
from ..modeling import Sampler


def builds(cfg: CfgNode, model_class: type) -> bool:
    architecture = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)
    return isinstance(architecture, type) and issubclass(architecture, model_class)


def samples(cfg: CfgNode) -> bool:
    """Whether the model that `Trainer` builds gives clusters and criteria."""
    return builds(cfg, Sampler) or cfg.MODEL.META_ARCHITECTURE == "UAD"


def inference_folder(cfg: CfgNode, dataset_name: str) -> Path:
    return Path(cfg.OUTPUT_DIR, "inference", dataset_name)


def uncertainty_evaluators(cfg: CfgNode, labels: Labels) -> list[DatasetEvaluator]:
    evaluators: list[DatasetEvaluator] = []
    if samples(cfg):
        rules = asdict(Judge.from_config(cfg))
        evaluators.append(CornerCaseEvaluator(labels, inference_folder(cfg, labels.name), **rules))
    if builds(cfg, UAD) and not builds(cfg, Sampler) and labels.labelled:
        evaluators.append(UncertaintyEvaluator(labels.name))
    return evaluators


def coco_evaluator(cfg: CfgNode, labels: Labels) -> DatasetEvaluator:
    folder = inference_folder(cfg, labels.name)
    if cfg.MODEL.KEYPOINT_ON:
        return COCOEvaluator(labels.name, output_dir=str(folder))
    return StreamingCOCOEvaluator(labels, folder)
