"""How well verdicts agree with the true categories."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from tabulate import tabulate

from ..categories import CATEGORIES
from ..table import category_indices, feature_columns
from .function import DecisionFunction, image_keys

_FOLDS = 5
# More held-out rows than this hardly move the figures, so a large table needs fewer folds.
_ENOUGH_ROWS = 20_000


@dataclass(frozen=True)
class Scores:
    """Figures from a confusion matrix, whose rows are true and whose columns are predicted."""

    confusion: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, verdicts: np.ndarray) -> Scores:
        """From indices into `CATEGORIES`. Rows whose truth is negative don't count."""
        size = len(CATEGORIES)
        cells = (truth * size + verdicts)[truth >= 0]
        return cls(np.bincount(cells, minlength=size**2).reshape(size, size))

    @property
    def support(self) -> np.ndarray:
        return self.confusion.sum(1)

    @property
    def precision(self) -> np.ndarray:
        return self.confusion.diagonal() / np.maximum(self.confusion.sum(0), 1)

    @property
    def recall(self) -> np.ndarray:
        return self.confusion.diagonal() / np.maximum(self.support, 1)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.confusion.diagonal() / np.maximum(self.support + self.confusion.sum(0), 1)

    @property
    def weighted_f1(self) -> float:
        return float(self.f1 @ self.support / max(self.support.sum(), 1))

    @property
    def macro_f1(self) -> float:
        """The mean over the categories that occur or are predicted, as in scikit-learn."""
        used = np.count_nonzero(self.support + self.confusion.sum(0))
        return float(self.f1.sum() / max(used, 1))

    def __str__(self) -> str:
        figures = zip(CATEGORIES, self.precision, self.recall, self.f1, self.support, strict=True)
        headers = ["category", "precision", "recall", "F1", "objects"]
        confusion = [[name, *row] for name, row in zip(CATEGORIES, self.confusion, strict=True)]
        parts = [
            f"weighted F1 {self.weighted_f1:.3f}, macro F1 {self.macro_f1:.3f}",
            tabulate(figures, headers, "pipe", floatfmt=".3f"),
            "Confusion matrix:",
            tabulate(confusion, ["true \\ predicted", *CATEGORIES], "pipe"),
        ]
        return "\n\n".join(parts)


def cross_validate(table: pa.Table, classifier: str = "default", seed: int = 0) -> Scores | None:
    """Scores on images that each fit has not seen; None if there is only one labelled image."""
    table = table.filter(pa.array(category_indices(table) >= 0))
    keys, images = image_keys(table)
    if len(keys) < 2:
        return None
    folds = (np.random.default_rng(seed).permutation(len(keys)) % _FOLDS)[images]
    confusion = np.zeros((len(CATEGORIES),) * 2, dtype=np.int64)
    for fold in np.unique(folds):
        held_out, rest = (
            table.filter(pa.array(folds == fold)),
            table.filter(pa.array(folds != fold)),
        )
        decision = DecisionFunction.fit(rest, {}, classifier, seed)
        verdicts, _ = decision.predict(feature_columns(held_out))
        confusion += Scores.of(category_indices(held_out), verdicts).confusion
        if confusion.sum() >= _ENOUGH_ROWS:
            break
    return Scores(confusion)
