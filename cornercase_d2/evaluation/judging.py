"""Compare one image's predictions with its ground truth.

Shape letters:
    D: detections    G: labelled objects, crowd regions included
"""

from dataclasses import dataclass

import numpy as np
from detectron2.structures import Instances

from .. import provenance
from ..boxes import as_array
from ..categories import FP, check_thresholds, match
from ..data.labels import GroundTruth
from ..errors import require
from .average_precision import outcomes
from .overlaps import box_overlaps, mask_overlaps

_CROWD_SHARE = 0.5


@dataclass(frozen=True)
class Judgement:
    truth: GroundTruth
    categories: np.ndarray  # (D,), -1 if ignored
    objects: np.ndarray  # (D,), the matched object or -1
    overlaps: dict[str, np.ndarray]  # "box" and, for a model with masks, "mask": (D, G)
    outcomes: dict[str, np.ndarray]  # the same keys: (D,), for AP50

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

    def provenance(self) -> provenance.Provenance:
        return {
            provenance.IOU_TYPE: self.iou_type,
            provenance.TP_IOU: self.tp_iou,
            provenance.MIN_IOU: self.min_iou,
        }

    def __call__(self, instances: Instances, truth: GroundTruth, file_name: str) -> Judgement:
        overlaps = {"box": box_overlaps(as_array(instances.pred_boxes), truth)}
        if instances.has("pred_masks"):
            overlaps["mask"] = mask_overlaps(instances.pred_masks, truth, file_name)
        require(self.iou_type in overlaps, "CORNER_CASE.IOU_TYPE mask needs a model with masks.")

        scores, classes = as_array(instances.scores), as_array(instances.pred_classes, np.int64)
        ious, same_class = overlaps[self.iou_type], classes[:, None] == truth.classes
        categories, objects = match(ious * ~truth.crowd, same_class, self.tp_iou, self.min_iou)
        in_crowd = ((ious > _CROWD_SHARE) & same_class & truth.crowd).any(1)
        categories[(categories == FP) & in_crowd] = -1
        results = {kind: outcomes(one, scores, classes, truth) for kind, one in overlaps.items()}
        return Judgement(truth, categories, objects, overlaps, results)
