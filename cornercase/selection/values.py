"""What each object is worth to someone who pays for labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..errors import require
from ..method.categories import CORNER_CASES, FP
from ..store.schema import TRACK_FLAGS
from ..store.table import (
    PROBABILITY_COLUMNS,
    UNCALIBRATED,
    category_indices,
    distinct_texts,
    numbers,
)

VALUE_COLUMNS = (
    *("file_name", "class_name", "score", "relative_size", "box_iou_mean", "stronger_iou"),
    *("predicted", *PROBABILITY_COLUMNS, UNCALIBRATED, *TRACK_FLAGS),
)
# A track's flag is a sign of an error, and a gap in one is nearly proof.
FLAG_VALUE, GAP_VALUE = 0.25, 1.0
_USUAL_SIZE = 0.2


@dataclass(frozen=True)
class Relevance:
    """
    Attributes:
        class_weights: by name; other classes weigh 1.
        size_power: an object weighs its size to this power, so above 0 near objects count more.
    """

    class_weights: Mapping[str, float] = field(default_factory=dict)
    size_power: float = 0.0

    def __post_init__(self) -> None:
        for name, weight in self.class_weights.items():
            require(0 <= weight < 1e9, f"The weight of {name!r} must be 0 or more, not {weight}.")
        require(abs(self.size_power) <= 4, f"--size-power must be -4 to 4, not {self.size_power}.")

    def weights(self, objects: pa.Table) -> np.ndarray:
        names, codes = distinct_texts(objects["class_name"])
        weights = np.array([self.class_weights.get(name, 1.0) for name in names])[codes]
        if self.size_power:
            sizes = np.maximum(numbers(objects, ["relative_size"])[:, 0], 1e-3)
            weights *= (sizes / _USUAL_SIZE) ** self.size_power
        return weights


def has_verdicts(objects: pa.Table) -> bool:
    return "predicted" in objects.column_names


def is_flagged(objects: pa.Table) -> np.ndarray:
    """Whether each object's verdict is one of the three corner cases."""
    return np.isin(category_indices(objects, "predicted"), CORNER_CASES)


def case_chances(objects: pa.Table) -> np.ndarray:
    """Each object's calibrated probability of being a corner case; NaN if there is none."""
    if not has_verdicts(objects) or UNCALIBRATED in objects.column_names:
        return np.full(len(objects), np.nan)
    return numbers(objects, [PROBABILITY_COLUMNS[n] for n in CORNER_CASES]).sum(1)


def object_values(objects: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Each object's chance of being a corner case, and of being an object that needs a label.

    Without verdicts the first is a stand-in from the criteria, and the second is the score.
    """
    if has_verdicts(objects):
        probs = numbers(objects, PROBABILITY_COLUMNS)
        values, real = probs[:, CORNER_CASES].sum(1), 1 - probs[:, FP]
    else:
        columns = numbers(objects, ["score", "box_iou_mean", "stronger_iou"])
        # A single pass counts as steady, and its scores need not be probabilities.
        real, steadiness, covered = np.where(np.isnan(columns), [0, 1, 0], columns).clip(0, 1).T
        # Unsure, unsteady, and no duplicate. The scale makes it about a probability.
        values = 0.2 * (1 - real) * (1 + 5 * (1 - steadiness)) * (1 - covered)
    if TRACK_FLAGS[0] in objects.column_names:
        values = values + FLAG_VALUE * numbers(objects, TRACK_FLAGS).any(1)
    return values, real
