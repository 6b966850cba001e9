"""Compare one image's predictions with its ground truth.

Shape letters:
    D: detections    G: labelled objects, crowd regions included
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..errors import require
from ..io.labels import GroundTruth, Labels
from ..io.records import Record
from .categories import FP, MIN_IOU, TP_IOU, check_thresholds, match
from .objects import Objects
from .overlaps import box_overlaps, mask_overlaps

_CROWD_SHARE = 0.5
_MAX_PAIRS = 10_000_000


@dataclass(frozen=True)
class Matching:
    truth: GroundTruth
    categories: np.ndarray  # (D,), -1 if ignored
    objects: np.ndarray  # (D,), the matched object or -1
    overlaps: dict[str, np.ndarray]  # "box" and, for a model with masks, "mask": (D, G)

    @classmethod
    def without_labels(cls, found: Objects) -> Matching:
        nothing = np.full(len(found.boxes), -1)
        return cls(GroundTruth.of([], found.image_size), nothing, nothing, {})

    @property
    def missed(self) -> np.ndarray:
        """The indices of the false negatives."""
        return np.setdiff1d(np.flatnonzero(~self.truth.crowd), self.objects)

    def matched_overlap(self, kind: str) -> np.ndarray:
        """(D,) IoU with the matched object; NaN where there is none."""
        result = np.full(len(self.objects), np.nan)
        rows = np.flatnonzero(self.objects >= 0)
        if kind in self.overlaps:
            result[rows] = self.overlaps[kind][rows, self.objects[rows]]
        return result


@dataclass(frozen=True)
class Matcher:
    """One definition of the categories."""

    iou_type: str = "box"
    tp_iou: float = TP_IOU
    min_iou: float = MIN_IOU

    def __post_init__(self) -> None:
        require(
            self.iou_type in ("box", "mask"),
            f"CORNER_CASE.IOU_TYPE must be box or mask, not {self.iou_type!r}.",
        )
        check_thresholds(self.tp_iou, self.min_iou)

    def require_usable(self, labels: Labels) -> None:
        require(
            self.iou_type == "box" or labels.has_masks or not labels.labelled,
            f"{labels.source} has no masks, which matching by mask IoU needs.",
        )

    def image(self, labels: Labels, record: Record, found: Objects) -> Matching:
        """An image without labels gets no categories."""
        truth = labels.truth(record, found.image_size)
        if truth is None:
            return Matching.without_labels(found)
        matching = self(found, truth, record.get("file_name", ""), labels.has_masks)
        if labels.class_numbers is not None:
            # An object of a class that the data set does not label may well be there.
            unlabelled = np.array(labels.class_numbers)[found.classes] < 0
            matching.categories[unlabelled & (matching.categories == FP)] = -1
        return matching

    def provenance(self) -> dict[str, Any]:
        return {f"CORNER_CASE.{name.upper()}": value for name, value in asdict(self).items()}

    def __call__(
        self, found: Objects, truth: GroundTruth, file_name: str, with_masks: bool
    ) -> Matching:
        require(
            len(found.boxes) * len(truth.boxes) <= _MAX_PAIRS,
            f"{file_name} has {len(found.boxes)} detections and {len(truth.boxes)} objects, which "
            f"is over {_MAX_PAIRS:,} pairs. Raise the score threshold, or tile the image.",
        )
        overlaps = {"box": box_overlaps(found.boxes, truth)}
        if with_masks and found.rles is not None:
            overlaps["mask"] = mask_overlaps(found.rles, truth, file_name)
        require(self.iou_type in overlaps, "Matching by mask IoU needs detections with masks.")
        # An object without a mask is matched by its box.
        ious = np.where(np.isnan(overlaps[self.iou_type]), overlaps["box"], overlaps[self.iou_type])
        same_class = found.classes[:, None] == truth.classes
        categories, objects = match(ious * ~truth.crowd, same_class, self.tp_iou, self.min_iou)
        in_crowd = ((ious > _CROWD_SHARE) & same_class & truth.crowd).any(1)
        categories[(categories == FP) & in_crowd] = -1
        return Matching(truth, categories, objects, overlaps)
