"""How much one image's D detections overlap its G labelled objects.

As in COCO, the overlap with a crowd region is the share of the detection that lies in it.
"""

import numpy as np
import torch
from pycocotools import mask as mask_util

from ..boxes import iou, share_inside
from ..data.labels import GroundTruth, to_rle
from ..errors import require


def box_overlaps(boxes: np.ndarray, truth: GroundTruth) -> np.ndarray:
    pairs = boxes[:, None], truth.boxes
    return np.where(truth.crowd, share_inside(*pairs), iou(*pairs))


def mask_overlaps(masks: torch.Tensor, truth: GroundTruth, file_name: str) -> np.ndarray:
    """(D, G) from (D, H, W) masks; NaN for an object that has no mask."""
    overlaps = np.full((len(masks), len(truth.boxes)), np.nan)
    known = [index for index, mask in enumerate(truth.segmentations) if mask is not None]
    if known and len(masks):
        size = (masks.shape[1], masks.shape[2])
        labelled = [to_rle(truth.segmentations[index], size) for index in known]
        require(
            all(tuple(rle["size"]) == size for rle in labelled),
            f"A mask of {file_name} is not of the image's size, {size[1]}x{size[0]}.",
        )
        found = [to_rle(mask, size) for mask in masks.numpy()]
        overlaps[:, known] = mask_util.iou(found, labelled, truth.crowd[known].tolist())
    return overlaps
