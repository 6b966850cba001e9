"""The paper's Table 1: how many objects fall in each category."""

from collections.abc import Mapping

import numpy as np
from tabulate import tabulate

from ..categories import CATEGORIES, CATEGORY_KEYS


def count_categories(categories: np.ndarray) -> np.ndarray:
    """The number of rows in each of `CATEGORIES`. A negative index is no category."""
    return np.bincount(categories[categories >= 0], minlength=len(CATEGORIES))


def category_figures(counts: np.ndarray) -> dict[str, float]:
    """Counts, and shares in percent."""
    shares = 100 * counts / max(int(counts.sum()), 1)
    return {
        **dict(zip(CATEGORY_KEYS, counts.tolist(), strict=True)),
        **{f"{key}_share": x for key, x in zip(CATEGORY_KEYS, shares.tolist(), strict=True)},
    }


def format_counts(figures: Mapping[str, float]) -> str:
    """The figures of `category_figures` as a table, with FN and AP50 where they are known."""
    rows = [
        [name, figures[key], f"{figures[f'{key}_share']:.1f}%"]
        for name, key in zip(CATEGORIES, CATEGORY_KEYS, strict=True)
    ]
    if "fn" in figures:
        rows.append(["FN", figures["fn"], ""])
    table = tabulate(rows, ["category", "objects", "share"], "pipe", stralign="right")
    precisions = [f"{key.replace('_', ' ')} {x:.1f}" for key, x in figures.items() if "AP" in key]
    return f"{table}\n\n{', '.join(precisions)}".rstrip()
