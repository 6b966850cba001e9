"""How much one image's D detections overlap its G labelled objects.

As in COCO, the overlap with a crowd region is the share of the detection that lies in it.
"""

import numpy as np
from pycocotools import mask as mask_util

from ..errors import require
from ..io.labels import GroundTruth
from ..io.masks import Rle
from .boxes import iou, share_inside


def box_overlaps(boxes: np.ndarray, truth: GroundTruth) -> np.ndarray:
    pairs = boxes[:, None], truth.boxes
    return np.where(truth.crowd, share_inside(*pairs), iou(*pairs))


def mask_overlaps(masks: list[Rle], truth: GroundTruth, file_name: str) -> np.ndarray:
    """(D, G); NaN for an object that has no mask."""
    overlaps = np.full((len(masks), len(truth.boxes)), np.nan)
    known = {index: mask for index, mask in enumerate(truth.masks) if mask is not None}
    if known and masks:
        require(
            all(mask["size"] == masks[0]["size"] for mask in known.values()),
            f"A mask of {file_name} is not of the image's size, {masks[0]['size']}.",
        )
        crowd = truth.crowd[list(known)].tolist()
        overlaps[:, list(known)] = mask_util.iou(masks, list(known.values()), crowd)
    return overlaps
