"""A card's masks and densities, from what its row stores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from ..method.criteria import Groups
from ..method.criteria.densities import iou_densities
from ..method.small_masks import shares_in
from .rendering import data_url

_MASK_SIDE = 96


def details_of(row: Mapping[str, Any], crop: np.ndarray) -> dict[str, Any]:
    """`crop` is the XYXY part of the image that the card shows."""
    ious = {kind: row.get(f"{kind}_ious") for kind in ("box", "mask")}
    densities = {f"{kind}_density": _density(np.array(x)) for kind, x in ious.items() if x}
    return densities | (_mask_pictures(row["mask"], crop) if row.get("mask") else {})


def _density(ious: np.ndarray) -> list[int]:
    """In thousandths."""
    return (1000 * iou_densities(ious, Groups([len(ious)]))[0]).round().astype(int).tolist()


def _mask_pictures(small: bytes, crop: np.ndarray) -> dict[str, Any]:
    sides = crop[2:] - crop[:2]
    width, height = np.maximum((sides * _MASK_SIDE / sides.max()).round().astype(int), 1).tolist()
    mean = shares_in(small, crop, (height, width)).clip(0, 1)
    # The deviation of zeros and ones is at most a half. Scaling must not add to it at the edges.
    spread = shares_in(small, crop, (height, width), lambda x: 2 * np.sqrt(x * (1 - x)))
    return {
        name: data_url(Image.fromarray((255 * plane).astype(np.uint8)), "png")
        for name, plane in {"mask_mean": mean, "mask_spread": spread}.items()
    }
