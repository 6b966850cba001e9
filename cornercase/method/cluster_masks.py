"""Measure each cluster's masks, and make its mean mask and its small mask.

Shape letters:
    C: clusters    H, W: the image's size
"""

from typing import Any

import numpy as np
from pycocotools import mask as mask_util

from ..io.masks import to_rle
from .boxes import from_xywh, sizes
from .criteria import bands_of, measure_masks
from .pasting import paste_bands, window_around
from .samples import Samples
from .small_masks import GRID_SIDE, grid_points

Window = tuple[slice, slice]


def measure_clusters(
    samples: Samples, clusters: list[np.ndarray]
) -> tuple[list[Any], dict[str, Any]]:
    """Each cluster's `MaskMeasures.table`, and the mask fields of `Objects`."""
    boxes = samples.boxes
    if samples.masks:
        # A whole mask may reach past its box.
        own = from_xywh(mask_util.toBbox(samples.masks))
        boxes = np.where(sizes(own).all(1, keepdims=True), own, boxes)
    windows = [window_around(boxes[members], samples.image_size) for members in clusters]
    corners = np.array([[x.start, y.start, x.stop, y.stop] for y, x in windows], np.int64)
    corners = corners.reshape(-1, 4)
    measure = _of_low_resolution if samples.masks is None else _of_whole
    tables, masks, shares = measure(
        samples, clusters, windows, grid_points(sizes(corners)[..., None])
    )
    return tables, {"masks": masks, "mask_shares": shares, "mask_windows": corners}


def _measure(bands: Any, count: int, window: Window, points: Any, canvas: Any) -> tuple[Any, Any]:
    """The measures and the grid's shares. The mean mask is drawn on the (H, W) canvas."""
    table, votes = measure_masks(bands, origin=(window[1].start, window[0].start))
    canvas[window] = votes > count // 2
    return table, votes[points[1, :, None], points[0]] / count


def _of_low_resolution(
    samples: Samples, clusters: list[np.ndarray], windows: list[Window], grids: np.ndarray
) -> tuple[list[Any], Any, Any]:
    """They are pasted and measured on the model's device."""
    import torch

    assert samples.predict_masks is not None
    counts, chosen = list(map(len, clusters)), np.concatenate([np.zeros(0, np.int64), *clusters])
    masks = samples.predict_masks(chosen).float()
    boxes = torch.as_tensor(samples.boxes[chosen]).to(masks.device, torch.float32)
    points, tables = torch.from_numpy(grids).to(masks.device), []
    means = masks.new_zeros((len(clusters), *samples.image_size), dtype=torch.bool)
    shares = masks.new_zeros((len(clusters), GRID_SIDE, GRID_SIDE))
    parts = zip(masks.split(counts), boxes.split(counts), windows, strict=False)
    # Half precision can't count pixels.
    with torch.autocast(masks.device.type, enabled=False):
        for n, part in enumerate(parts):
            table, shares[n] = _measure(paste_bands(*part), counts[n], part[2], points[n], means[n])
            tables.append(table)
    return tables, means, shares


def _of_whole(
    samples: Samples, clusters: list[np.ndarray], windows: list[Window], grids: np.ndarray
) -> tuple[list[Any], Any, Any]:
    assert samples.masks is not None
    tables, means, shares = [], [], np.zeros((len(clusters), GRID_SIDE, GRID_SIDE))
    for n, (members, window) in enumerate(zip(clusters, windows, strict=True)):
        masks = np.stack([mask_util.decode(samples.masks[index])[window] for index in members])
        mean = np.zeros(samples.image_size, bool)
        table, shares[n] = _measure(bands_of(masks), len(members), window, grids[n], mean)
        tables.append(table)
        means.append(to_rle(mean, samples.image_size))
    return tables, means, shares
