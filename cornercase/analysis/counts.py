"""The paper's Table 1, for a whole table and by class and size."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..method.boxes import area
from ..method.categories import CATEGORIES, CORNER_CASES
from ..store.table import boxes_of, category_indices
from .summary import count_categories
from .verdicts import Row, scores_of

_SIZES = np.array(["small", "medium", "large"])


def category_row(objects: pa.Table, missed: pa.Table | None) -> Row:
    counts = count_categories(category_indices(objects))
    return {
        "predictions": int(counts.sum()),
        **dict(zip(CATEGORIES, counts.tolist(), strict=True)),
        "FN": None if missed is None else len(missed),
        "corner case share": float(counts[list(CORNER_CASES)].sum() / max(counts.sum(), 1)),
    }


def _groups(table: pa.Table, by: str) -> np.ndarray:
    if by == "class":
        return np.array(table["class_name"].cast(pa.string()).to_pylist(), object)
    # COCO's bounds.
    return _SIZES[np.searchsorted([32**2, 96**2], area(boxes_of(table)))]


def breakdown_rows(
    by: str, objects: pa.Table, missed: pa.Table | None, judged: pa.Table
) -> Iterator[Row]:
    """`by` is "class" or "size": the prediction's, and for an FN the labelled object's."""
    tables = [objects, judged] if missed is None else [objects, judged, missed]
    groups = [_groups(table, by) for table in tables]
    for name in sorted(set(np.concatenate(groups))) if by == "class" else _SIZES.tolist():
        parts = [
            t.filter(pa.array(g == name, pa.bool_())) for t, g in zip(tables, groups, strict=True)
        ]
        row = category_row(parts[0], None if missed is None else parts[2])
        yield {by: name, **row, "macro F1": scores_of(parts[1]).macro_f1 if len(parts[1]) else None}
