"""The evaluators that suit a config's model and a data set's labels."""

from pathlib import Path

from detectron2.config import CfgNode
from detectron2.evaluation import COCOEvaluator, DatasetEvaluator
from detectron2.modeling import META_ARCH_REGISTRY

from uad_d2 import UAD, CertaintyCOCOEvaluator, UncertaintyEvaluator
from uad_d2.modeling.parts import build_criterion

from ..config import with_defaults
from ..data.labels import Labels
from ..evaluation import CornerCaseEvaluator
from ..modeling import SamplingRCNN


def builds(cfg: CfgNode, model_class: type) -> bool:
    architecture = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)
    return isinstance(architecture, type) and issubclass(architecture, model_class)


def inference_folder(cfg: CfgNode, dataset_name: str) -> Path:
    return Path(cfg.OUTPUT_DIR, "inference", dataset_name)


def uncertainty_evaluators(cfg: CfgNode, labels: Labels) -> list[DatasetEvaluator]:
    if builds(cfg, SamplingRCNN):
        node = with_defaults(cfg).CORNER_CASE
        rules = {"iou_type": node.IOU_TYPE, "tp_iou": node.TP_IOU, "min_iou": node.MIN_IOU}
        return [CornerCaseEvaluator(labels.name, inference_folder(cfg, labels.name), **rules)]
    if builds(cfg, UAD) and labels.labelled:
        has_uncertainty = build_criterion(cfg.MODEL.UAD).distribution.has_uncertainty
        return [UncertaintyEvaluator(labels.name)] if has_uncertainty else []
    return []


def coco_evaluators(cfg: CfgNode, labels: Labels) -> list[DatasetEvaluator]:
    if not labels.labelled and labels.json_file is None:
        return []
    build = CertaintyCOCOEvaluator if builds(cfg, UAD) else COCOEvaluator
    # It crashes on predicted masks where the ground truth has none.
    tasks = ("bbox",) if cfg.MODEL.MASK_ON and not labels.has_masks else None
    return [build(labels.name, tasks, output_dir=str(inference_folder(cfg, labels.name)))]
