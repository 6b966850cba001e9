"""The forms that a COCO mask comes in."""

from typing import Any

import numpy as np
from pycocotools import mask as mask_util

from ..errors import require

Rle = dict[str, Any]


def to_rle(mask: Any, image_size: tuple[int, int]) -> Rle:
    """The compressed run-length form of polygons, either kind of RLE or a binary array."""
    if isinstance(mask, dict):
        listed = isinstance(mask["counts"], list)
        rle = mask_util.frPyObjects(mask, *mask["size"]) if listed else mask
    elif isinstance(mask, list):
        rle = mask_util.merge(mask_util.frPyObjects([list(part) for part in mask], *image_size))
    else:
        rle = mask_util.encode(np.asfortranarray(np.asarray(mask), dtype=np.uint8))
    counts = rle["counts"]
    return {
        "size": list(rle["size"]),
        "counts": counts.decode() if isinstance(counts, bytes) else counts,
    }


def box_polygon(x1: float, y1: float, x2: float, y2: float) -> list[list[float]]:
    return [[x1, y1, x2, y1, x2, y2, x1, y2]]


def clean_mask(mask: Any, image_size: tuple[int, int]) -> Rle | list[list[float]] | None:
    """A file's `segmentation` as polygons or compressed RLE; None if it holds no mask."""
    if not mask:
        return None
    if isinstance(mask, dict):
        height, width = image_size
        require(
            list(mask["size"]) == [height, width],
            f"its mask's size is {mask['size']}, and its image's is [{height}, {width}]",
        )
        listed = isinstance(mask["counts"], list)
        require(not listed or sum(mask["counts"]) == height * width, "its mask's runs don't add up")
        rle = to_rle(mask, image_size)
        return rle if mask_util.area(rle) > 0 else None
    # Some tools write a single polygon without the outer list.
    polygons = mask if isinstance(mask[0], list) else [mask]
    require(all(len(one) % 2 == 0 for one in polygons), "a polygon has an odd count of numbers")
    polygons = [list(map(float, one)) for one in polygons if len(one) >= 6]
    require(all(abs(sum(one)) < 1e12 for one in polygons), "a polygon's points are not finite")
    return polygons or None
