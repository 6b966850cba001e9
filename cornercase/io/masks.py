"""The forms that a COCO mask comes in."""

import math
from typing import Any

import numpy as np
from pycocotools import mask as mask_util

from ..errors import InputError, require

Rle = dict[str, Any]

_MAX_PIXELS = 2**28
# In image sizes, and in pixels.
_MAX_REACH, _MAX_OUTLINE = 10, 5_000_000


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


def fits_masks(image_size: tuple[int, int]) -> bool:
    return math.prod(image_size) <= _MAX_PIXELS


def clean_mask(mask: Any, image_size: tuple[int, int]) -> Rle | list[list[float]] | None:
    """A file's `segmentation` as polygons or compressed RLE; None if it holds no mask.

    pycocotools trusts its input, and hangs or crashes on what is refused here.
    """
    if not mask:
        return None
    height, width = image_size
    require(fits_masks(image_size), f"its image is too large for masks: {width}x{height}")
    if isinstance(mask, dict):
        require(
            list(mask["size"]) == [height, width],
            f"its mask's size is {mask['size']!r:.40}, and its image's is [{height}, {width}]",
        )
        counts = mask["counts"]
        runs = np.array(counts, np.int64) if isinstance(counts, list) else _run_lengths(counts)
        require(
            runs.ndim == 1 and runs.sum() == height * width >= runs.max() and runs.min() >= 0,
            "its mask's runs don't add up to its image. Export it again",
        )
        own = {
            "size": [height, width],
            "counts": runs.tolist() if isinstance(counts, list) else counts,
        }
        return to_rle(own, image_size) if runs[1::2].any() else None
    # Some tools write a single polygon without the outer list.
    polygons = mask if np.ndim(mask[0]) else [mask]
    require(all(len(one) % 2 == 0 for one in polygons), "a polygon has an odd count of numbers")
    polygons = [list(map(float, one)) for one in polygons if len(one) >= 6]
    reach = _MAX_REACH * max(height, width, 100)
    for one in polygons:
        require(
            math.isfinite(sum(one)) and -reach < min(one) and max(one) < reach,
            "a polygon reaches far past its image. Correct or remove it",
        )
    # Only very many points can make an outline this long.
    if 2 * reach * sum(map(len, polygons)) > _MAX_OUTLINE:
        steps = (np.diff(np.reshape(one + one[:2], (-1, 2)), axis=0) for one in polygons)
        require(
            sum(np.abs(x).sum() for x in steps) <= _MAX_OUTLINE,
            f"its polygons' outline is over {_MAX_OUTLINE:,} pixels long",
        )
    return polygons or None


def _run_lengths(counts: str | bytes) -> np.ndarray:
    """Undo COCO's compression: five bits a character, and each run relative to its last but one."""
    text = counts.encode() if isinstance(counts, str) else counts
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    require(
        len(ends) and codes[-1] < 32 and 0 <= codes.min() <= codes.max() < 64 and lengths.max() < 7,
        "its mask's counts are not COCO's run-length text",
    )
    starts = ends + 1 - lengths
    places = np.arange(len(codes)) - np.repeat(starts, lengths)
    runs = np.add.reduceat((codes & 31) << 5 * places, starts)
    runs -= (codes[ends] >> 4) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def checked_mask(mask: Any, record: dict[str, Any], image_size: tuple[int, int]) -> Any:
    """A registered data set's mask, which no reader of ours may have seen."""
    try:
        return clean_mask(mask, image_size) if isinstance(mask, dict | list) else mask
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(f"An object of {record.get('file_name')}: {error}.") from error
