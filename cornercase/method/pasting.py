"""Paste a cluster's low-resolution masks into the window around its boxes.

Shape letters:
    M: masks    m: the side of a low-resolution mask    w: the window's width
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .boxes import library_of
from .criteria import band_height

if TYPE_CHECKING:
    from torch import Tensor


def window_around(boxes: np.ndarray, image_size: tuple[int, int]) -> tuple[slice, slice]:
    """The rows and columns of the image that the boxes touch; at least one of each."""
    limit = np.array(image_size[::-1])
    x1, y1 = np.clip(np.floor(boxes[:, :2].min(0)), 0, limit - 1).astype(int).tolist()
    x2, y2 = np.clip(np.ceil(boxes[:, 2:].max(0)), [x1 + 1, y1 + 1], limit).astype(int).tolist()
    return slice(y1, y2), slice(x1, x2)


def paste_bands(masks: Tensor, boxes: Tensor, window: tuple[slice, slice]) -> Iterator[Tensor]:
    """Yield the pasted binary masks as (M, rows, w) bands of float zeros and ones.

    This is Detectron2's bilinear pasting. Interpolation is separable, so two small matrix
    products stand in for its sampling grid.
    """
    rows, columns = window
    side = masks.shape[-1]
    wide = masks @ _weights(columns, boxes[:, 0], boxes[:, 2], side).mT
    vertical = _weights(rows, boxes[:, 1], boxes[:, 3], side)
    for band in vertical.split(band_height(len(masks), wide.shape[2]), dim=1):
        yield (band @ wide).ge_(0.5)


def _weights(pixels: slice, low: Tensor, high: Tensor, side: int) -> Tensor:
    """(M, pixels, m): how much each mask cell gives to each pixel along one axis."""
    torch = library_of(low)
    centers = torch.arange(pixels.start, pixels.stop, device=low.device) + 0.5
    position = (centers - low[:, None]) / (high - low).clamp(min=1e-6)[:, None] * side - 0.5
    cells = torch.arange(side, device=low.device, dtype=position.dtype)
    return (position[:, :, None] - cells).abs_().neg_().add_(1).clamp_(min=0)
