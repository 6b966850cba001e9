"""The paper's Table 1: how many objects fall in each category."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from tabulate import tabulate

from ..io.files import read_json, write_json
from ..method.categories import CATEGORIES, CATEGORY_KEYS

_PRECISIONS, _PRECISION_KEYS = "ap50.json", ("box_AP50", "mask_AP50")


def count_categories(categories: np.ndarray) -> np.ndarray:
    """The number of rows in each of `CATEGORIES`. A negative index is no category."""
    return np.bincount(categories[categories >= 0], minlength=len(CATEGORIES))


def category_figures(counts: np.ndarray) -> dict[str, float]:
    """Counts or their estimates, and shares in percent."""
    shares = 100 * counts / max(counts.sum(), 1)
    return {
        **dict(zip(CATEGORY_KEYS, counts.tolist(), strict=True)),
        **{f"{key}_share": x for key, x in zip(CATEGORY_KEYS, shares.tolist(), strict=True)},
    }


def estimate_heading(is_calibrated: bool) -> str:
    return "estimated objects" if is_calibrated else "uncalibrated sum, no estimate"


def format_counts(figures: Mapping[str, float], heading: str = "objects") -> str:
    """The figures of `category_figures` as a table, with FN and AP50 where they are known."""
    rows = [
        [name, round(figures[key]), f"{figures[f'{key}_share']:.1f}%"]
        for name, key in zip(CATEGORIES, CATEGORY_KEYS, strict=True)
    ]
    if "fn" in figures:
        rows.append(["FN", figures["fn"], ""])
    table = tabulate(rows, ["category", heading, "share"], "pipe", stralign="right")
    precisions = [f"{key.replace('_', ' ')} {x:.1f}" for key, x in figures.items() if "AP" in key]
    return f"{table}\n\n{', '.join(precisions)}".rstrip()


def write_precisions(objects: Path, figures: Mapping[str, float]) -> None:
    """AP50 needs what a table does not keep, so it lies beside it."""
    path, known = objects.with_name(_PRECISIONS), {x: figures.get(x) for x in _PRECISION_KEYS}
    if figures:
        write_json(path, {key: x if x == x else None for key, x in known.items()})
    else:
        path.unlink(missing_ok=True)


def read_precisions(objects: Path) -> dict[str, float | None]:
    path = objects.with_name(_PRECISIONS)
    known = read_json(path) if objects.name == "objects.parquet" and path.exists() else {}
    return {key.replace("_", " "): known.get(key) for key in _PRECISION_KEYS}
