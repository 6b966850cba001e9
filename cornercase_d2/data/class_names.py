"""Find the names of a model's classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog

from ..classes import NAMES_KEY, find_classes
from ..decision import DecisionFunction
from ..errors import InputError, require
from ..provenance import CLASS_NAMES
from .labels import Labels


@dataclass(frozen=True)
class ModelClasses:
    """What is known of a model's classes. No data set is loaded until the names are needed.

    Attributes:
        count: None for a model that does not tell.
        stated: by the user or the checkpoint.
        datasets: those that the config trains on.
        likely: names from a weaker witness than these two.
        fitted: the names that its decision function was fitted with.
    """

    count: int | None = None
    stated: Sequence[str] = ()
    datasets: Sequence[str] = ()
    fitted: Sequence[str] = ()
    likely: Sequence[str] = ()

    def __post_init__(self) -> None:
        names = self.stated
        require(
            all(isinstance(x, str) for x in names) and len(set(names)) == len(names),
            f"{NAMES_KEY} must list each name once, in quotes.",
        )
        require(
            not names or self.count in (None, len(names)),
            f"{NAMES_KEY} names {len(names)} classes, and the model has {self.count}.",
        )

    @classmethod
    def of(cls, cfg: CfgNode, count: int | None) -> ModelClasses:
        node = cfg.CORNER_CASE
        fitted = DecisionFunction.load(node.DECISION).provenance if node.DECISION else {}
        return cls(count, node.CLASS_NAMES, cfg.DATASETS.TRAIN, fitted.get(CLASS_NAMES, ()))

    @cached_property
    def names(self) -> list[str] | None:
        return list(self.stated or of_datasets(self.datasets, self.count) or self.likely) or None

    def align(self, labels: Labels) -> Labels:
        """The labels with their classes numbered as the model's."""
        if labels.is_aligned:
            return labels
        # A decision function for other classes is refused later, with that reason.
        fits = -1 not in find_classes(labels.class_names or (), self.fitted)
        names = self.names or (self.fitted if fits and len(self.fitted) == self.count else None)
        return labels.in_order_of(names, self.count, is_certain=bool(self.stated))


def aligned_to(output: Mapping[str, Any], labels: Labels) -> Labels:
    """The labels in the order of the model that gave this output, as far as it tells."""
    probs = output["instances"].get_fields().get("class_probs")
    unnamed = ModelClasses(None if probs is None else probs.shape[1] - 1)
    classes: ModelClasses = output.get("classes", unnamed)
    return classes.align(labels)


def of_datasets(datasets: Sequence[str], count: int | None) -> list[str] | None:
    """Those of the first data set that is known and has `count` classes."""
    for dataset in datasets:
        names = MetadataCatalog.get(dataset).get("thing_classes")
        # A machine that only runs the model may not have its data sets.
        with suppress(InputError):
            names = names or Labels(dataset).class_names
        if names and count in (None, len(names)):
            return list(names)
    return None
