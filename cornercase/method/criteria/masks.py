"""Reduce a cluster's binary masks to the few numbers that the criteria need.

Shape letters:
    M: masks    h, w: the size of the window that holds them    b: the rows of a band
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..boxes import library_of

_BAND_ELEMENTS = 2**20


class MaskMeasures(NamedTuple):
    """Measures of M masks and, in the last row, of their mean mask, as arrays or tensors."""

    table: Any  # (M + 1, 6): x1, y1, x2, y2, area, area shared with the mean mask
    votes: Any  # (h, w): how many masks set each pixel


def band_height(num_masks: int, width: int) -> int:
    """How many rows of all masks to hold at a time."""
    return max(_BAND_ELEMENTS // max(num_masks * width, 1), 1)


def bands_of(masks: np.ndarray) -> Iterator[np.ndarray]:
    step = band_height(len(masks), masks.shape[2])
    return (masks[:, y : y + step].astype(np.float32) for y in range(0, masks.shape[1], step))


def measure_masks(bands: Iterable[Any], origin: tuple[int, int] = (0, 0)) -> MaskMeasures:
    """Measure masks that arrive as (M, b, w) bands of float zeros and ones, from the top down.

    Working band by band keeps the memory flat however large the object and the cluster are.
    `origin` is the window's x and y in the image. An empty mask's box is meaningless.
    """
    rows, columns, shared, votes = [], [], [], []
    for band in bands:
        xp, counts = library_of(band), band.sum(0)
        mean = xp.asarray(counts > len(band) / 2, dtype=band.dtype)[None]
        rows.append(xp.concatenate([band.sum(2), mean.sum(2)]))
        columns.append(xp.concatenate([band.sum(1), mean.sum(1)]))
        shared.append(
            xp.concatenate([band.reshape(len(band), -1) @ mean.ravel(), mean.sum()[None]])
        )
        votes.append(counts)
    row_areas = xp.asarray(xp.concatenate(rows, 1), dtype=xp.int64)
    x1, x2 = _extent(xp.stack(columns).sum(0), origin[0])
    y1, y2 = _extent(row_areas, origin[1])
    in_both = xp.asarray(xp.stack(shared), dtype=xp.int64).sum(0)
    return MaskMeasures(
        xp.stack([x1, y1, x2, y2, row_areas.sum(1), in_both], 1), xp.concatenate(votes)
    )


def _extent(counts: Any, offset: int) -> tuple[Any, Any]:
    """The first non-zero position in each row, and one past the last."""
    xp = library_of(counts)
    filled = xp.asarray(counts > 0, dtype=xp.uint8)
    return offset + filled.argmax(1), offset + filled.shape[1] - xp.flip(filled, (1,)).argmax(1)


def mask_ious(each: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Each mask's IoU with its mean mask, from their rows of `MaskMeasures.table`."""
    return each[:, 5] / np.maximum(each[:, 4] + mean[..., 4] - each[:, 5], 1)
