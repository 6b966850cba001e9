"""Hold out part of a data set, keeping each drive on one side."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable

from ..errors import require
from .records import Record


def drives(records: Iterable[Record]) -> list[str] | None:
    """Each record's "drive" or else its folder; None if all images are in one folder."""
    pairs = [(record.get("drive"), record.get("file_name", "")) for record in records]
    folders = [os.path.dirname(os.path.abspath(file_name)) for _, file_name in pairs]
    if all(drive is None for drive, _ in pairs) and len(set(folders)) < 2:
        return None
    # Without the shared part, so that moving the data set does not change the split.
    start = len(os.path.commonpath(set(folders)))
    return [
        folder[start:].lstrip("/") if drive is None else str(drive)
        for (drive, _), folder in zip(pairs, folders, strict=True)
    ]


def hold_out(records: list[Record], share: float, seed: int) -> list[bool]:
    """Whether each record is held out. It does not depend on the records' order."""
    groups = drives(records) or [os.path.basename(record["file_name"]) for record in records]
    sizes = Counter(groups)
    require(len(sizes) > 1, "A data set of one drive or one image can't be split.")
    order = sorted(sizes, key=lambda group: hashlib.sha256(f"{seed}:{group}".encode()).digest())
    held: set[str] = set()
    missing = share * len(records)
    for group in order:
        # A drive is taken if that brings the count nearer to the share.
        if sizes[group] < 2 * missing and len(held) < len(order) - 1:
            held.add(group)
            missing -= sizes[group]
    held = held or {min(order, key=sizes.__getitem__)}
    return [group in held for group in groups]
