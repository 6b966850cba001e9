"""The little that the evaluator keeps of each image, and the tables that it prints from it."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..method.categories import CATEGORIES
from ..io.class_names import ClassPairs
from ..decision import HonestScores
from ..store.table import category_indices, expected_counts
from ..method.average_precision import Matches, accumulate, mean_precision
from .summary import category_figures, count_categories, estimate_heading, format_counts

# Under Detectron2's name, so that a script which calls its `setup_logger()` shows the tables.
logger = logging.getLogger(f"detectron2.{__name__}")


def _no_counts() -> np.ndarray:
    return np.zeros(len(CATEGORIES), dtype=np.int64)


@dataclass
class Tally:
    """One rank's, or the sum of several."""

    categories: np.ndarray = field(default_factory=_no_counts)
    expected: np.ndarray = field(default_factory=lambda: np.zeros(len(CATEGORIES)))
    pairs: ClassPairs = field(default_factory=ClassPairs)
    scores: HonestScores = field(default_factory=HonestScores)
    rows: Counter[str] = field(default_factory=Counter)  # by table
    matches: list[dict[str, Matches]] = field(default_factory=list)  # per image: "bbox", "segm"

    def add(self, tables: dict[str, pa.Table], fitted_on: frozenset[str] | None) -> None:
        self.rows.update({name: len(table) for name, table in tables.items()})
        objects = tables["objects"]
        self.categories += count_categories(category_indices(objects))
        self.pairs.add(objects)
        if "predicted" in objects.column_names:
            self.expected += expected_counts(objects)
            self.scores += HonestScores.of(objects, fitted_on or frozenset())

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: mine + getattr(other, name) for name, mine in vars(self).items()})

    def report(self, dataset_name: str, is_calibrated: bool) -> dict[str, dict[str, float]]:
        """Log the tables, and return their figures."""
        results = {}
        if self.matches:
            figures = {**category_figures(self.categories), "fn": self.rows["missed"]}
            for name, kind in (("box", "bbox"), ("mask", "segm")):
                if images := [one[kind] for one in self.matches if kind in one]:
                    figures[f"{name}_AP50"] = mean_precision(
                        accumulate(images, kind, only_ap50=True)
                    )
            logger.info("Corner cases in %s:\n%s", dataset_name, format_counts(figures))
            results["corner_cases"] = figures
        if self.expected.any():
            figures = category_figures(self.expected)
            table = format_counts(figures, estimate_heading(is_calibrated))
            logger.info("Without labels, in %s:\n%s\n%s", dataset_name, table, self.scores)
            if (unseen := self.scores.unseen).support.any():
                figures |= {"weighted_F1": unseen.weighted_f1, "macro_F1": unseen.macro_f1}
            results["decision"] = figures
        return results
