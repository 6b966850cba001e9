"""Reduce a cluster's binary masks to the few numbers that the criteria need.

Shape letters:
    M: masks    h, w: the size of the window that holds them    b: the rows of a band
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_BAND_ELEMENTS = 2**20


class MaskMeasures(NamedTuple):
    """Measures of M masks and, in the last row, of their mean mask."""

    table: Tensor  # (M + 1, 6): x1, y1, x2, y2, area, area shared with the mean mask
    votes: Tensor  # (h, w): how many masks set each pixel


def band_height(num_masks: int, width: int) -> int:
    """How many rows of all masks to hold at a time."""
    return max(_BAND_ELEMENTS // max(num_masks * width, 1), 1)


def measure_masks(bands: Iterable[Tensor], origin: tuple[int, int] = (0, 0)) -> MaskMeasures:
    """Measure masks that arrive as (M, b, w) bands of float zeros and ones, from the top down.

    Working band by band keeps the memory flat however large the object and the cluster are.
    `origin` is the window's x and y in the image. An empty mask's box is meaningless.
    """
    rows, columns, shared, votes = [], [], [], []
    for band in bands:
        mean = band.sum(0, keepdim=True)
        votes.append(mean[0].short())
        mean.gt_(len(band) / 2)
        rows.append(torch.cat([band.sum(2), mean.sum(2)]))
        columns.append(torch.cat([band.sum(1), mean.sum(1)]))
        shared.append(torch.cat([band.flatten(1) @ mean.flatten(), mean.sum()[None]]))
    row_areas = torch.cat(rows, dim=1).long()
    x1, x2 = _extent(torch.stack(columns).sum(0), origin[0])
    y1, y2 = _extent(row_areas, origin[1])
    table = [x1, y1, x2, y2, row_areas.sum(1), torch.stack(shared).long().sum(0)]
    return MaskMeasures(torch.stack(table, dim=1), torch.cat(votes))


def _extent(counts: Tensor, offset: int) -> tuple[Tensor, Tensor]:
    """The first non-zero position in each row, and one past the last."""
    filled = (counts > 0).byte()
    return offset + filled.argmax(1), offset + filled.shape[1] - filled.flip(1).argmax(1)


def mask_ious(each: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Each mask's IoU with its mean mask, from their rows of `MaskMeasures.table`."""
    return each[:, 5] / np.maximum(each[:, 4] + mean[..., 4] - each[:, 5], 1)
