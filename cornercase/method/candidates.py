"""How the boxes of one plain pass, before NMS and the threshold, bear on each object.

Shape letters:
    C: objects    P: candidates    K: classes
"""

from typing import NamedTuple

import numpy as np

from .boxes import iou, share_inside

SUPPORT = (
    "support",
    "tight_support",
    "candidate_iou",
    "loose_candidate_iou",
    "candidate_purity",
    "part_prob",
    "whole_prob",
    # A detector without proposals lacks these.
    "objectness",
    "proposal_iou",
    "proposal_shift",
)
_TOUCHING, _NEAR, _TIGHT = 0.1, 0.5, 0.7


class Candidates(NamedTuple):
    """In the pixels of the original image."""

    boxes: np.ndarray  # (P, 4), each for its best class
    probs: np.ndarray  # (P, K + 1)
    proposals: np.ndarray | None = None  # (P, 4), what each box was regressed from
    objectness: np.ndarray | None = None  # (P,) logits


def measure_support(boxes: np.ndarray, classes: np.ndarray, found: Candidates) -> np.ndarray:
    """(C, 10) in the order of `SUPPORT`, or (C, 7) without proposals."""
    boxes = boxes[:, None]
    overlaps, own = iou(boxes, found.boxes), found.probs[:, classes].T
    near, touching = overlaps > _NEAR, overlaps > _TOUCHING
    foreground = found.probs[:, :-1].sum(1)
    columns = [
        np.log1p((own * near).sum(1)),
        np.log1p((own * (overlaps > _TIGHT)).sum(1)),
        _mean(overlaps, own * near),
        _mean(overlaps, own * touching),
        _mean(own / np.maximum(foreground, 1e-9), foreground * touching),
        _best(own * ~near * (share_inside(found.boxes, boxes) > _TIGHT)),
        _best(own * ~near * (share_inside(boxes, found.boxes) > _TIGHT)),
    ]
    if found.proposals is not None and found.objectness is not None:
        fits = iou(boxes, found.proposals)
        columns += [
            _best((np.tanh(found.objectness / 2) + 1) / 2 * (fits > _NEAR)),
            _best(fits),
            _mean(1 - iou(found.proposals, found.boxes), own * near),
        ]
    return np.column_stack(columns)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights).sum(1) / np.maximum(weights.sum(1), 1e-9)


def _best(values: np.ndarray) -> np.ndarray:
    return values.max(1, initial=0)
