"""Refuse a run that is bound to fail, before its long work starts."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.modeling import GeneralizedRCNN
from detectron2.utils import comm

from uad_d2 import UAD

from ..checkpoints import require_weights_file
from ..data.images import image_problem
from ..data.labels import Labels
from ..errors import InputError, require
from .evaluators import builds, uncertainty_evaluators


def check_evaluation(cfg: CfgNode) -> None:
    require(cfg.DATASETS.TEST, "DATASETS.TEST is empty. Name the data sets to run on.")
    _check_test_sets(cfg)


def check_training(cfg: CfgNode, resume: bool) -> None:
    require(cfg.DATASETS.TRAIN, "DATASETS.TRAIN is empty. Name the data sets to train on.")
    require(
        not cfg.CORNER_CASE.DECISION or cfg.CORNER_CASE.FORCE_DECISION,
        "Training changes the weights that CORNER_CASE.DECISION was fitted for. Unset it.",
    )
    started = Path(cfg.OUTPUT_DIR, "last_checkpoint").exists()
    require(
        resume or not started,
        f"{cfg.OUTPUT_DIR} holds a training run, whose checkpoints this one would overwrite. "
        "Pass --resume to continue it, or set another OUTPUT_DIR.",
    )
    datasets = _check_datasets(cfg, cfg.DATASETS.TRAIN)
    for labels in datasets:
        require(labels.labelled, f"The data set {labels.name!r} has no labels to train on.")
    require(
        any(labels.has_masks for labels in datasets) or not cfg.MODEL.MASK_ON,
        f"No object of {', '.join(cfg.DATASETS.TRAIN)} has a mask. Set MODEL.MASK_ON False.",
    )
    _check_test_sets(cfg)
    if cfg.MODEL.WEIGHTS and not started:
        require_weights_file(cfg.MODEL.WEIGHTS)


def _check_test_sets(cfg: CfgNode) -> None:
    for labels in _check_datasets(cfg, cfg.DATASETS.TEST):
        # A bad setting would otherwise show only after the last training step.
        uncertainty_evaluators(cfg, labels)


def _check_datasets(cfg: CfgNode, names: Sequence[str]) -> list[Labels]:
    datasets = [Labels(name) for name in names]
    for labels in datasets:
        if builds(cfg, GeneralizedRCNN):
            labels.require_classes(cfg.MODEL.ROI_HEADS.NUM_CLASSES)
        elif builds(cfg, UAD):
            labels.require_classes(cfg.MODEL.UAD.NUM_CLASSES)
        _check_images(labels)
    return datasets


def _check_images(labels: Labels) -> None:
    """Each rank reads the headers of its share of the images."""
    own = range(comm.get_rank(), len(labels.records), comm.get_world_size())
    # Threads hide the latency of a network disk.
    with ThreadPoolExecutor(8) as pool:
        found = zip(own, pool.map(lambda n: image_problem(labels.records[n]), own), strict=True)
        first = next(((index, problem) for index, problem in found if problem), None)
        pool.shutdown(cancel_futures=True)
    for index, problem in sorted(filter(None, comm.all_gather(first))):
        raise InputError(f"{labels.source}: image {labels.image_ids[index]!r}: {problem}.")
