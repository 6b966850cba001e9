"""What CVAT's COCO export means by crowds and rotations.

Its exporter sets `iscrowd` on every mask. That is each brush mask or, if the label has an attribute
`is_crowd`, each shape for which it is ticked. It leaves that attribute out, so both look the same.
"""

import math
from collections.abc import Sequence
from typing import Any

from ..errors import require
from .records import Record

MASK_MEANINGS = ("objects", "crowds")
CVAT_KEY, CVAT_FLAG = "DATASETS.CVAT_MASKS", "--cvat-masks"
# Crowds are one label in a hundred of COCO's. At this share, the masks are ordinary objects.
_BRUSH_SHARE = 0.25
_CROWD_ATTRIBUTES = ("crowd", "iscrowd", "is_crowd")


def _attributes(entry: Any) -> Record:
    found = entry.get("attributes") if isinstance(entry, dict) else None
    return found if isinstance(found, dict) else {}


def stated_crowd(entry: Record) -> bool | None:
    """What a labeller said, with an attribute that CVAT passes on."""
    said = [
        str(x).lower() for key, x in _attributes(entry).items() if key.lower() in _CROWD_ATTRIBUTES
    ]
    return any(x in ("true", "1", "yes") for x in said) if said else None


def is_unclear(entry: Any) -> bool:
    """Whether CVAT wrote this mask, which is an object or a crowd."""
    return (
        "occluded" in _attributes(entry)
        and entry.get("iscrowd") not in (0, "0", None)
        and isinstance(entry.get("segmentation"), dict)
        and stated_crowd(entry) is None
    )


def masks_are_crowds(entries: Sequence[Any], meaning: str, source: str, setting: str) -> bool:
    """What a file's unclear masks are. `meaning` is the user's word, given with `setting`."""
    require(meaning in ("", *MASK_MEANINGS), f"{setting} is objects or crowds, not {meaning!r}.")
    if meaning:
        return meaning == "crowds"
    unclear = sum(map(is_unclear, entries))
    require(
        not unclear or unclear >= _BRUSH_SHARE * sum("occluded" in _attributes(x) for x in entries),
        f"{source} has {unclear} masks marked iscrowd, as CVAT marks both crowds and objects "
        f"drawn with its brush. Say which they are: {setting} objects, or {setting} crowds.",
    )
    return False


def without_doubt(entry: Record, found: Record) -> Record:
    """An annotation that any reader takes as it was `found`: a crowd or not, and rotated."""
    entry = {**entry, "iscrowd": found["iscrowd"]}
    if attributes := _attributes(entry):
        stated = {"crowd": True} if found["iscrowd"] else {}
        entry["attributes"] = {k: x for k, x in attributes.items() if k != "rotation"} | stated
    return entry


def box_around(box: list[float], entry: Record) -> list[float]:
    """CVAT writes a rotated box unrotated, with its angle in degrees about the centre."""
    degrees = _attributes(entry).get("rotation")
    if not degrees or not isinstance(degrees, int | float):
        return box
    x, y, width, height = box
    cos, sin = (abs(f(math.radians(degrees))) for f in (math.cos, math.sin))
    wide, high = width * cos + height * sin, width * sin + height * cos
    return [round(v, 6) for v in (x + (width - wide) / 2, y + (height - high) / 2, wide, high)]
