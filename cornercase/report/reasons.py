"""Say in plain words why an object deserves a look."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..method.categories import CATEGORIES, CORNER_CASES
from ..store.table import PROBABILITY_COLUMNS

Row = Mapping[str, Any]

MEANINGS = dict(
    zip(
        CATEGORIES,
        ("right", "poor box", "wrong class", "poor box, wrong class", "no object, or a duplicate"),
        strict=True,
    )
)
EDGES = {
    "box_x1_std": ("left", "width"),
    "box_y1_std": ("top", "height"),
    "box_x2_std": ("right", "width"),
    "box_y2_std": ("bottom", "height"),
}
_TRACK_REASONS = {
    "vanishes": "It is gone in the next frame.",
    "reappears": "It was missed in the frame before, and seen earlier.",
    "changes_class": "It had another class when it was last seen.",
}
# A criterion is worth a mention when this share of all objects is less extreme.
_UNUSUAL = 0.8


def explain(
    row: Row, ranks: Mapping[str, float], top: list[tuple[str, float]], repetitions: int | None
) -> list[str]:
    """`top` holds the best foreground classes, and `ranks` is from `Overview.ranks`."""
    signs = [
        *(text for flag, text in _TRACK_REASONS.items() if row.get(flag)),
        *_class_signs(row, top, repetitions),
        *_shape_signs(row, ranks),
    ]
    if row.get("predicted") is None:
        return signs or ["No criterion stands out."]
    chance = sum(row[PROBABILITY_COLUMNS[index]] for index in CORNER_CASES)
    verdict = f"Verdict: {MEANINGS[row['predicted']]}. Chance of a corner case: {chance:.0%}."
    if not signs and CATEGORIES.index(row["predicted"]) in CORNER_CASES:
        signs = ["No one criterion stands out, but together they resemble those of known errors."]
    return [verdict, *signs]


def _class_signs(row: Row, top: list[tuple[str, float]], repetitions: int | None) -> Iterator[str]:
    if len(top) > 1 and top[1][1] > 0.3 * top[0][1]:
        yield f"The model wavers between {top[0][0]} and {top[1][0]}."
    if (background := row.get("background_prob") or 0) > 0.45:
        yield f"The model gives {background:.0%} to there being nothing."
    if repetitions and (row.get("num_samples") or repetitions) < 0.9 * repetitions:
        yield f"Only {row['num_samples']} of {repetitions} repetitions found it."
    if (overlap := row.get("stronger_iou") or 0) > 0.5:
        yield f"A stronger detection has nearly the same box (IoU {overlap:.2f})."
    elif (inside := row.get("inside_stronger") or 0) > 0.8:
        yield f"{inside:.0%} of it lies inside a stronger detection."
    elif (row.get("covers_stronger") or 0) > 0.8:
        yield "It encloses a stronger detection, and may span several objects."


def _shape_signs(row: Row, ranks: Mapping[str, float]) -> Iterator[str]:
    edge = max(EDGES, key=lambda name: ranks.get(name, 0))
    if ranks.get(edge, 0) > _UNUSUAL:
        side, size = EDGES[edge]
        yield (
            f"Its {side} edge varies by {row[edge]:.0%} of its {size}, "
            f"more than in {int(100 * ranks[edge])}% of objects."
        )
    if ranks.get("mask_iou_mean", 1) < 1 - _UNUSUAL:
        yield f"Its masks disagree: they overlap their mean by {row['mask_iou_mean']:.0%}."
    if ranks.get("mismatch_iou", 1) < 1 - _UNUSUAL:
        yield f"Its mask does not fill its box (IoU {row['mismatch_iou']:.2f})."
