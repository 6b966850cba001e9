"""Compare one image's predictions with its ground truth.

Shape letters:
    D: detections    G: labelled objects, crowd regions included
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from detectron2.config import CfgNode
from detectron2.structures import Instances

from .. import provenance
from ..categories import FP, check_thresholds, match
from ..config import with_defaults
from ..data.labels import GroundTruth, Labels
from ..data.records import Record
from ..errors import require
from .found import Found
from .overlaps import box_overlaps, mask_overlaps

_CROWD_SHARE = 0.5
_MAX_PAIRS = 10_000_000


@dataclass(frozen=True)
class Judgement:
    truth: GroundTruth
    categories: np.ndarray  # (D,), -1 if ignored
    objects: np.ndarray  # (D,), the matched object or -1
    overlaps: dict[str, np.ndarray]  # "box" and, for a model with masks, "mask": (D, G)

    @classmethod
    def without_labels(cls, found: Found) -> Judgement:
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
class Judge:
    """One definition of the categories."""

    iou_type: str
    tp_iou: float
    min_iou: float

    def __post_init__(self) -> None:
        require(
            self.iou_type in ("box", "mask"),
            f"CORNER_CASE.IOU_TYPE must be box or mask, not {self.iou_type!r}.",
        )
        check_thresholds(self.tp_iou, self.min_iou)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> Judge:
        node = with_defaults(cfg).CORNER_CASE
        return cls(node.IOU_TYPE, node.TP_IOU, node.MIN_IOU)

    def image(
        self, labels: Labels, record: Record, instances: Instances
    ) -> tuple[Found, Judgement]:
        """For predictions on the CPU. An image without labels gets no categories."""
        found = Found.of(instances, with_masks=labels.has_masks)
        truth = labels.truth(record, found.image_size)
        if truth is None:
            return found, Judgement.without_labels(found)
        judgement = self(found, truth, record.get("file_name", ""))
        if labels.class_numbers is not None:
            # An object of a class that the data set does not label may well be there.
            unlabelled = np.array(labels.class_numbers)[found.classes] < 0
            judgement.categories[unlabelled & (judgement.categories == FP)] = -1
        return found, judgement

    def provenance(self) -> provenance.Provenance:
        return {
            provenance.IOU_TYPE: self.iou_type,
            provenance.TP_IOU: self.tp_iou,
            provenance.MIN_IOU: self.min_iou,
        }

    def __call__(self, found: Found, truth: GroundTruth, file_name: str) -> Judgement:
        require(
            len(found.boxes) * len(truth.boxes) <= _MAX_PAIRS,
            f"{file_name} has {len(found.boxes)} detections and {len(truth.boxes)} objects, which "
            f"is over {_MAX_PAIRS:,} pairs. Raise the score threshold, or tile the image.",
        )
        overlaps = {"box": box_overlaps(found.boxes, truth)}
        if found.masks is not None:
            overlaps["mask"] = mask_overlaps(found.masks, truth, file_name)
        require(self.iou_type in overlaps, "Matching by mask IoU needs detections with masks.")
        # An object without a mask is matched by its box.
        ious = np.where(np.isnan(overlaps[self.iou_type]), overlaps["box"], overlaps[self.iou_type])
        same_class = found.classes[:, None] == truth.classes
        categories, objects = match(ious * ~truth.crowd, same_class, self.tp_iou, self.min_iou)
        in_crowd = ((ious > _CROWD_SHARE) & same_class & truth.crowd).any(1)
        categories[(categories == FP) & in_crowd] = -1
        return Judgement(truth, categories, objects, overlaps)
