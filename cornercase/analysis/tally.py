"""The little that is kept of each image for a run's figures: Table 1, AP and the estimates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..decision import DecisionFunction, HonestScores
from ..method.average_precision import precisions_of
from ..method.categories import CATEGORIES
from ..method.class_order import ClassPairs
from ..store.run import Run
from ..store.table import category_indices, expected_counts, read_pieces
from .summary import category_figures, count_categories, estimate_heading, format_counts

Figures = dict[str, dict[str, float]]
_TABLES_PER_PIECE = 256


@dataclass
class Tally:
    """One rank's, or the sum of several."""

    categories: np.ndarray = field(default_factory=lambda: np.zeros(len(CATEGORIES), np.int64))
    expected: np.ndarray = field(default_factory=lambda: np.zeros(len(CATEGORIES)))
    pairs: ClassPairs = field(default_factory=ClassPairs)
    scores: HonestScores = field(default_factory=HonestScores)
    missed: int = 0
    matches: list[pa.Table] = field(default_factory=list)
    uncalibrated: int = 0

    @classmethod
    def of_run(cls, run: Run) -> Tally:
        """Over the images that its input still has."""
        tally, images = cls(), run.read("images")
        names = images.filter(pc.equal(images["status"], "ok"))["file_name"].combine_chunks()
        decision = DecisionFunction.load(run.decision_file) if run.decision_file else None
        for name in "objects", "missed", "matches":
            for piece in read_pieces(run.table(name)) if run.table(name).exists() else ():
                tally.add({name: piece.filter(pc.is_in(piece["file_name"], names))}, decision)
        return tally

    def add(self, tables: Mapping[str, pa.Table], decision: DecisionFunction | None = None) -> None:
        self.missed += len(tables.get("missed", ()))
        if "matches" in tables:
            self.matches.append(tables["matches"].drop_columns("file_name"))
        if len(self.matches) > _TABLES_PER_PIECE:
            self.matches = [pa.concat_tables(self.matches).combine_chunks()]
        if (objects := tables.get("objects")) is not None:
            self.categories += count_categories(category_indices(objects))
            self.pairs.add(objects)
        if objects is not None and "predicted" in objects.column_names:
            self.expected += expected_counts(objects)
            self.scores += HonestScores.of(objects, decision.images if decision else frozenset())
            self.uncalibrated += decision is not None and not decision.is_calibrated

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: mine + getattr(other, name) for name, mine in vars(self).items()})

    def figures(self) -> Figures:
        """ "corner_cases" with labels, and "decision" with a decision function."""
        results = {}
        if self.matches:
            precisions = precisions_of(pa.concat_tables(self.matches))
            results["corner_cases"] = (
                category_figures(self.categories) | {"fn": self.missed} | precisions
            )
        if self.expected.any():
            results["decision"] = own = category_figures(self.expected)
            if (unseen := self.scores.unseen).support.any():
                own |= {"weighted_F1": unseen.weighted_f1, "macro_F1": unseen.macro_f1}
        return results

    def describe(self, figures: Figures, name: str) -> str:
        parts = []
        if "corner_cases" in figures:
            parts.append(f"Corner cases in {name}:\n{format_counts(figures['corner_cases'])}")
        if "decision" in figures:
            table = format_counts(figures["decision"], estimate_heading(not self.uncalibrated))
            parts.append(f"Without labels, in {name}:\n{table}\n{self.scores}")
        return "\n\n".join(parts)
