"""Find a table's objects again when the model runs on their images a second time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.optimize import linear_sum_assignment

from ..boxes import iou
from ..data.images import fingerprint
from ..errors import require
from ..table import boxes_of, class_probabilities, positions_in, read_pieces

# The boxes are the same but for rounding, which on another device can change a cluster's members.
_SAME_IOU = 0.8


def rows_of(path: Path, file_names: Sequence[str]) -> pa.Table:
    """A table's rows for some images. It holds no more than those."""
    wanted = pa.array(file_names, pa.string())
    pieces = read_pieces(path, rows=2**16)
    return pa.concat_tables(
        x.filter(pc.is_in(x["file_name"].cast(pa.string()), wanted)) for x in pieces
    )


def rows_by_image(path: Path, file_names: Sequence[str]) -> dict[str, pa.Table]:
    table = rows_of(path, file_names)
    owners = positions_in(table["file_name"], {name: n for n, name in enumerate(file_names)})
    table = table.take(np.argsort(owners, kind="stable"))
    counts = np.bincount(owners, minlength=len(file_names))
    starts = np.cumsum(counts) - counts
    return {name: table.slice(starts[n], counts[n]) for n, name in enumerate(file_names)}


def is_unchanged(name: str, image_hash: str | None) -> bool:
    return image_hash in (None, str(fingerprint(name)))


def require_unchanged(images: Path, file_names: Sequence[str]) -> None:
    table = rows_of(images, file_names)
    table = table.filter(table["height"].is_valid())
    hashes = dict(zip(table["file_name"].to_pylist(), table["image_hash"].to_pylist(), strict=True))
    for name in file_names:
        require(name in hashes, f"{name} is selected, but is not one of the mined images.")
        require(is_unchanged(name, hashes[name]), f"{name} is gone or has changed. Mine again.")


def find_again(objects: pa.Table, boxes: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """For each of one image's rows, its index among the new objects, or -1."""
    overlaps = iou(boxes_of(objects)[:, None], boxes)
    # Two objects can share a box, under two classes.
    distances = np.abs(class_probabilities(objects)[:, None] - probs).sum(2)
    rows, columns = linear_sum_assignment(
        (overlaps >= _SAME_IOU) * (3 + overlaps - distances), True
    )
    matches = np.full(len(objects), -1)
    matches[rows] = np.where(overlaps[rows, columns] >= _SAME_IOU, columns, -1)
    return matches
