"""Refuse a run that is bound to fail, before its long work starts."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.utils import comm

from cornercase.errors import InputError, require
from cornercase.inference.distributed import on_all
from cornercase.io.image_checks import image_problem
from cornercase.io.labels import Labels

from .classes import with_recorded_names, with_training_names
from .evaluators import aligned_labels, uncertainty_evaluators


def check_evaluation(cfg: CfgNode, resume: bool = False) -> None:
    require(cfg.DATASETS.TEST, "DATASETS.TEST is empty. Name the data sets to run on.")
    check_test_sets(with_recorded_names(cfg, resume))


def check_training(cfg: CfgNode, resume: bool) -> None:
    require(cfg.DATASETS.TRAIN, "DATASETS.TRAIN is empty. Name the data sets to train on.")
    require(
        not cfg.CORNER_CASE.DECISION or cfg.CORNER_CASE.FORCE_DECISION,
        "Training changes the weights that CORNER_CASE.DECISION was fitted for. Unset it.",
    )
    check_output(cfg, resume)
    cfg = with_training_names(cfg)
    datasets = _check_datasets(cfg, cfg.DATASETS.TRAIN)
    for labels in datasets:
        require(labels.labelled, f"The data set {labels.name!r} has no labels to train on.")
    require(
        any(labels.has_objects for labels in datasets),
        f"{datasets[0].source} has no object to train on. Those marked iscrowd don't count.",
    )
    require(
        any(labels.has_masks for labels in datasets) or not cfg.MODEL.MASK_ON,
        f"No object of {', '.join(cfg.DATASETS.TRAIN)} has a mask. Set MODEL.MASK_ON False.",
    )
    check_test_sets(cfg)


def check_output(cfg: CfgNode, resume: bool) -> None:
    require(
        resume or not Path(cfg.OUTPUT_DIR, "last_checkpoint").exists(),
        f"{cfg.OUTPUT_DIR} holds a training run, whose checkpoints this one would overwrite. "
        "Pass --resume to continue it, or set another OUTPUT_DIR.",
    )


def check_test_sets(cfg: CfgNode) -> None:
    for labels in _check_datasets(cfg, cfg.DATASETS.TEST):
        labels.require_exhaustive()
        # A bad setting would otherwise show only after the last training step.
        uncertainty_evaluators(cfg, labels)


def _check_datasets(cfg: CfgNode, names: Sequence[str]) -> list[Labels]:
    datasets = [aligned_labels(cfg, name) for name in names]
    for labels in datasets:
        problems = on_all(partial(_first_problem, labels, cfg.INPUT.BIT_DEPTH))
        for index, problem in sorted(filter(None, problems)):
            raise InputError(f"{labels.source}: image {labels.image_ids[index]!r}: {problem}")
    return datasets


def _first_problem(labels: Labels, bit_depth: int) -> tuple[int, str] | None:
    """Each rank reads the headers of its share of the images."""
    own = range(comm.get_rank(), len(labels.records), comm.get_world_size())
    # Threads hide the latency of a network disk.
    with ThreadPoolExecutor(8) as pool:
        problems = pool.map(lambda n: image_problem(labels.records[n], bit_depth), own)
        first = next(((n, x) for n, x in zip(own, problems, strict=True) if x), None)
        pool.shutdown(cancel_futures=True)
    return first
