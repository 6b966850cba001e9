"""Match detections to ground truth, and name each one's category.

Shape letters:
    D: detections    G: ground-truth objects
"""

from typing import Any

import numpy as np

from ..errors import require
from .assignment import best_pairs
from .boxes import as_array, as_boxes, iou

CATEGORIES = ("TP", "L-CC", "C-CC", "LC-CC", "FP")
CATEGORY_KEYS = tuple(name.lower().replace("-", "_") for name in CATEGORIES)
TP, L_CC, C_CC, LC_CC, FP = range(5)
CORNER_CASES = (L_CC, C_CC, LC_CC)

TP_IOU = 0.5
MIN_IOU = 0.1


def assign_categories(
    boxes: Any,
    classes: Any,
    gt_boxes: Any,
    gt_classes: Any,
    *,
    tp_iou: float = TP_IOU,
    min_iou: float = MIN_IOU,
) -> np.ndarray:
    """An index into `CATEGORIES` per detection, from XYXY boxes as arrays or tensors."""
    boxes, gt_boxes = as_boxes(boxes, "boxes"), as_boxes(gt_boxes, "gt_boxes")
    classes, gt_classes = as_array(classes, np.int64), as_array(gt_classes, np.int64)
    require(classes.shape == (len(boxes),), "classes needs one entry per box.")
    require(gt_classes.shape == (len(gt_boxes),), "gt_classes needs one entry per box.")
    check_thresholds(tp_iou, min_iou)
    return match(iou(boxes[:, None], gt_boxes), classes[:, None] == gt_classes, tp_iou, min_iou)[0]


def check_thresholds(tp_iou: float, min_iou: float) -> None:
    require(
        0 < min_iou <= tp_iou < 1,
        f"The IoU thresholds must obey 0 < MIN_IOU <= TP_IOU < 1; got {min_iou} and {tp_iou}.",
    )


def match(
    ious: np.ndarray, same_class: np.ndarray, tp_iou: float, min_iou: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's category and matched object (-1 for none), from two (D, G) matrices.

    The assignment is one to one. It has the most TPs, and of those the largest summed IoU.
    """
    located = ious > tp_iou
    pair_categories = np.where(
        located, np.where(same_class, TP, C_CC), np.where(same_class, L_CC, LC_CC)
    )
    allowed = ious >= min_iou
    # One TP outweighs any sum of IoUs.
    gain = allowed * (ious + (pair_categories == TP) * (min(ious.shape) + 1))
    rows, columns = best_pairs(gain)
    kept = allowed[rows, columns]
    rows, columns = rows[kept], columns[kept]

    categories, objects = np.full(len(ious), FP), np.full(len(ious), -1)
    categories[rows], objects[rows] = pair_categories[rows, columns], columns
    return categories, objects
