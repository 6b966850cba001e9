"""Settle a config's class names: those that its weights record, or those that it will train."""

from pathlib import Path

from detectron2.config import CfgNode

from cornercase.io.class_names import NAMES_KEY, find_classes, same_classes
from cornercase.sources.classes import ModelClasses

from ..checkpoints import recorded_class_names
from ..data.catalog import class_names_of, classes_of
from ..modeling.families import family_of
from .configuration import architecture_of


def class_count(cfg: CfgNode) -> int | None:
    """None for an unknown family, and for a LazyConfig that does not state it."""
    family = family_of(architecture_of(cfg))
    return None if family is None else cfg.MODEL[family.node].NUM_CLASSES or None


def model_classes(cfg: CfgNode) -> ModelClasses:
    return classes_of(cfg, class_count(cfg))


def weights_path(cfg: CfgNode, resume: bool) -> str:
    """MODEL.WEIGHTS or, with `resume`, the last checkpoint in OUTPUT_DIR if there is one."""
    marker = Path(cfg.OUTPUT_DIR, "last_checkpoint")
    if resume and marker.exists():
        return str(marker.parent / marker.read_text().strip())
    return cfg.MODEL.WEIGHTS


def with_recorded_names(cfg: CfgNode, resume: bool = False) -> CfgNode:
    """For running trained weights. The setting can rename their classes, but not reorder them."""
    stated = cfg.CORNER_CASE.CLASS_NAMES
    recorded = recorded_class_names(weights_path(cfg, resume), class_count(cfg))
    is_recorded = recorded and (not stated or same_classes(stated, recorded))
    return _with_names(cfg, recorded if is_recorded else stated)


def with_training_names(cfg: CfgNode) -> CfgNode:
    """The first training set's, unless the weights that it goes on from have them in an order."""
    stated, listed = cfg.CORNER_CASE.CLASS_NAMES, class_names_of(cfg.DATASETS.TRAIN, None) or []
    start, count = with_recorded_names(cfg, resume=True), class_count(cfg)
    earlier = start.CORNER_CASE.CLASS_NAMES
    is_resumed = weights_path(cfg, resume=True) != cfg.MODEL.WEIGHTS
    if stated or (earlier and (is_resumed or (listed and -1 not in find_classes(listed, earlier)))):
        return start
    return _with_names(cfg, listed if count in (None, len(listed)) else [])


def _with_names(cfg: CfgNode, names: list[str]) -> CfgNode:
    cfg = cfg.clone()
    cfg.merge_from_list([NAMES_KEY, list(names)])
    return cfg
