"""One image's detections as the evaluators compare them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from detectron2.structures import Instances

from ..boxes import as_array
from ..data.masks import Rle, to_rle


@dataclass(frozen=True)
class Found:
    image_size: tuple[int, int]
    boxes: np.ndarray  # (D, 4), XYXY
    classes: np.ndarray  # (D,)
    scores: np.ndarray  # (D,)
    masks: list[Rle] | None

    @classmethod
    def of(cls, instances: Instances, with_masks: bool = True) -> Found:
        """`pred_masks` may be a (D, H, W) tensor on the CPU, or a list of RLE."""
        size = instances.image_size
        has_masks = with_masks and instances.has("pred_masks")
        return cls(
            size,
            as_array(instances.pred_boxes),
            as_array(instances.pred_classes, np.int64),
            as_array(instances.scores),
            [to_rle(mask, size) for mask in instances.pred_masks] if has_masks else None,
        )
