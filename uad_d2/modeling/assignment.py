"""Which object each location learns.

Shape letters:
    L: locations of all levels    G: an image's objects
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from detectron2.structures import Instances
from torch import Tensor

from ..errors import UADError
from .grid import Grid


@dataclass
class Assigner:
    """FCOS's assignment.

    Attributes:
        level_bounds: the largest distance to a side, in pixels, at which each level hands over
            to the next. A location at a bound qualifies on both.
        center_radius: how far from a box's centre a location may lie, in strides; 0 for anywhere.
    """

    level_bounds: Sequence[float] = (64, 128, 256, 512)
    center_radius: float = 1.5

    def __post_init__(self) -> None:
        if list(self.level_bounds) != sorted(self.level_bounds) or self.center_radius < 0:
            raise UADError("MODEL.UAD.LEVEL_BOUNDS must rise, and CENTER_RADIUS can't be negative.")

    def __call__(self, grid: Grid, images: Sequence[Instances]) -> tuple[Tensor, Tensor]:
        """Per image, (L,) classes, -1 for background, and (L, 4) offsets in strides."""
        edges = [0, *self.level_bounds, math.inf]
        ranges = torch.cat(
            [
                grid.points.new_tensor(edges[i : i + 2]).expand(n, 2)
                for i, n in enumerate(grid.counts)
            ]
        )
        classes, offsets = zip(*(self._assign(grid, ranges, one) for one in images), strict=True)
        return torch.stack(classes), torch.stack(offsets)

    def _assign(self, grid: Grid, ranges: Tensor, objects: Instances) -> tuple[Tensor, Tensor]:
        count = len(grid.points)
        if len(objects) == 0:
            return grid.points.new_full((count,), -1).long(), grid.points.new_zeros((count, 4))
        boxes, points = objects.gt_boxes.tensor.float(), grid.points[:, None]
        before, after = points - boxes[:, :2], boxes[:, 2:] - points  # (L, G, 2)
        reach = _larger(torch.maximum(before, after))
        allowed = _larger(-torch.minimum(before, after)) < 0
        allowed &= (reach >= ranges[:, :1]) & (reach <= ranges[:, 1:])
        if self.center_radius > 0:
            distance = _larger((points - (boxes[:, :2] + boxes[:, 2:]) / 2).abs())
            allowed &= distance < self.center_radius * grid.strides[:, None]
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        smallest, chosen = torch.where(allowed, areas, math.inf).min(1)
        offsets = torch.cat([grid.points - boxes[chosen, :2], boxes[chosen, 2:] - grid.points], 1)
        classes = torch.where(smallest.isfinite(), objects.gt_classes[chosen], -1)
        return classes, offsets / grid.strides[:, None]


def _larger(pairs: Tensor) -> Tensor:
    # Many times quicker than a reduction over an axis of two.
    return torch.maximum(pairs[..., 0], pairs[..., 1])
