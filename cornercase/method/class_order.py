"""Notice labels whose classes are in another order than the model's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from .assignment import best_pairs

# A class clearly goes with a label if this many of its well-placed boxes do, and this share.
_CLEAR_COUNT, _CLEAR_SHARE = 4, 0.7
_FAR_BETTER = 1.5


@dataclass
class ClassPairs:
    """How often each predicted class lies well on an object of each labelled class."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, objects: pa.Table) -> None:
        if "gt_box_iou" in objects.column_names:
            pairs = objects.select(["class_name", "gt_class_name"])
            pairs = pairs.filter(pc.greater(objects["gt_box_iou"], 0.5))
            self.counts.update(zip(*pairs.to_pydict().values(), strict=True))

    def __add__(self, other: ClassPairs) -> ClassPairs:
        return ClassPairs(self.counts + other.counts)

    def require_order(self, source: str, cure: str) -> None:
        """Refuse labels that fit far better with their classes in another order."""
        names = sorted({name for pair in self.counts for name in pair})
        counts = np.array([self.counts[a, b] for a in names for b in names], np.int64)
        counts = counts.reshape(len(names), len(names))
        rows, columns = best_pairs(counts)
        best = counts[rows, columns]
        clear = best >= np.maximum(_CLEAR_SHARE * counts.sum(1), _CLEAR_COUNT)
        moved = np.flatnonzero(clear & (rows != columns))
        # A weak model confuses a class or two, but it does not swap them.
        swapped = np.isin(columns[moved], moved).any()
        far_better = clear.sum() > 1 and best.sum() > _FAR_BETTER * counts.trace()
        if swapped or (len(moved) and far_better):
            examples = ", ".join(f"{names[n]!r} on {names[columns[n]]!r}" for n in moved[:3])
            raise InputError(
                f"The classes of {source} seem to be in another order than the model's: it puts "
                f"{examples}. That order gets {best.sum()} classes right, and this one "
                f"{counts.trace()}. {cure}"
            )


def in_checked_order(pieces: Iterable[pa.Table], source: str, cure: str) -> Iterator[pa.Table]:
    """The pieces of an object table, and then `ClassPairs.require_order`."""
    pairs = ClassPairs()
    for piece in pieces:
        pairs.add(piece)
        yield piece
    pairs.require_order(source, cure)
