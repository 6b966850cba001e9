"""Hold out part of a data set, keeping each drive on one side."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence

from ..errors import require
from .bundle_names import is_from_bundle
from .records import Record

# A record's "drive" for an image that is known to have none.
NO_DRIVE = False


def drives(records: Sequence[Record]) -> list[str | None] | None:
    """Each record's "drive" or else its folder; None for an image on its own, or if all are.

    One folder is no drive. Neither is the folder in which images came back from labellers.
    """
    folders = {
        index: os.path.dirname(os.path.abspath(record.get("file_name", "")))
        for index, record in enumerate(records)
        if record.get("drive") is None and not is_from_bundle(record.get("file_name", ""))
    }
    given = (record.get("drive") for record in records)
    found = [None if drive is None or drive is NO_DRIVE else str(drive) for drive in given]
    if len(distinct := set(folders.values())) > 1:
        # Without the shared part, so that moving the data set does not change the split.
        start = len(os.path.commonpath(distinct))
        for index, folder in folders.items():
            found[index] = folder[start:].lstrip("/")
    return found if any(drive is not None for drive in found) else None


def hold_out(records: Sequence[Record], share: float, seed: int) -> list[bool]:
    """Whether each record is held out. It does not depend on the records' order."""
    named = drives(records) or [None] * len(records)
    groups = [
        (False, os.path.basename(record["file_name"])) if drive is None else (True, drive)
        for drive, record in zip(named, records, strict=True)
    ]
    sizes = Counter(groups)
    require(len(sizes) > 1, "A data set of one drive or one image can't be split.")
    order = sorted(sizes, key=lambda x: hashlib.sha256(f"{seed}:{x[1]}".encode()).digest())
    held: set[tuple[bool, str]] = set()
    missing = 0.0
    # The drives give their own share, as nearly as they can. Single images make up the rest.
    for kind in True, False:
        own = [group for group in order if group[0] == kind]
        missing += share * sum(sizes[group] for group in own)
        for group in own:
            if sizes[group] < 2 * missing and len(held) < len(order) - 1:
                held.add(group)
                missing -= sizes[group]
    held = held or {min(order, key=sizes.__getitem__)}
    return [group in held for group in groups]
