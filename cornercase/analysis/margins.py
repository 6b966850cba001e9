"""Compare the conformal intervals with simpler margins, on images that none was fitted on."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from ..decision.intervals import SPREADS, Intervals, matched_rows
from ..method.boxes import sizes
from ..store.table import CORNERS, boxes_of, feature_columns, numbers
from .verdicts import Row, Split


def _size(table: pa.Table) -> np.ndarray:
    return np.tile(np.maximum(sizes(boxes_of(table)), 1), 2)


# What each side's margin is a multiple of.
_UNITS: dict[str, Callable[[pa.Table], np.ndarray]] = {
    "constant": lambda table: np.ones((len(table), 4)),
    "scaled by size": _size,
    "scaled by spread": lambda table: (
        (np.nan_to_num(numbers(table, SPREADS)) + 0.01) * _size(table)
    ),
}


def margin_rows(splits: list[Split], level: float) -> Iterator[Row]:
    """Nothing, if there are too few matched objects."""
    bounds: dict[str, list[np.ndarray]] = {name: [] for name in ("conformal", *_UNITS)}
    truths = []
    for fitting, held in ((matched_rows(a), matched_rows(b)) for a, b in splits):
        intervals = Intervals.fit(fitting, level, whole_box=False, seed=0)
        if intervals is None or not len(held):
            continue
        truths.append(boxes_of(held, "gt_"))
        bounds["conformal"].append(intervals.predict(boxes_of(held), feature_columns(held)))
        for name, unit in _UNITS.items():
            errors = (boxes_of(fitting, "gt_") - boxes_of(fitting)) / unit(fitting)
            steps = np.quantile(errors, [(1 - level) / 2, (1 + level) / 2], axis=0).T
            bounds[name].append(boxes_of(held)[..., None] + unit(held)[..., None] * steps)
    for name, parts in bounds.items() if truths else ():
        truth, (low, high) = np.concatenate(truths), np.moveaxis(np.concatenate(parts), 2, 0)
        outside = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
        yield {
            "margins": name,
            "level": level,
            "coverage": float((outside == 0).mean()),
            **dict(zip(CORNERS, (outside == 0).mean(0).tolist(), strict=True)),
            "width": float((high - low).mean()),
            "interval score": float((high - low + 2 / (1 - level) * outside).mean()),
        }
