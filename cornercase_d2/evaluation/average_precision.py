"""COCO's AP at IoU 0.5, in two steps, so that no mask is kept beyond its image."""

import numpy as np

from ..data.labels import GroundTruth

HIT, MISS, IGNORED = 1, 0, -1
_IOU = 0.5
_MAX_PER_CLASS = 100
_RECALLS = np.linspace(0, 1, 101)


def outcomes(
    overlaps: np.ndarray, scores: np.ndarray, classes: np.ndarray, truth: GroundTruth
) -> np.ndarray:
    """HIT, MISS or IGNORED for each detection of one image, by COCO's greedy matching."""
    overlaps = np.where((classes[:, None] == truth.classes) & (overlaps >= _IOU), overlaps, 0)
    result = np.full(len(scores), IGNORED)
    for label in np.unique(classes):
        own, free = np.flatnonzero(classes == label), ~truth.crowd
        for index in own[np.argsort(-scores[own], kind="stable")][:_MAX_PER_CLASS]:
            options = overlaps[index] * free
            if options.any():
                # Of equal overlaps, COCO takes the last.
                free[len(options) - 1 - options[::-1].argmax()] = False
                result[index] = HIT
            elif not overlaps[index, truth.crowd].any():
                result[index] = MISS
    return result


def average_precision(
    results: np.ndarray, scores: np.ndarray, classes: np.ndarray, gt_classes: np.ndarray
) -> float:
    """In percent, from all images' outcomes: the mean over the classes that have objects."""
    order = np.argsort(-scores, kind="stable")
    results, classes = results[order], classes[order]
    values = []
    for label, count in zip(*np.unique(gt_classes, return_counts=True), strict=True):
        hits = np.cumsum(results[(classes == label) & (results != IGNORED)])
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        values.append(envelope[np.searchsorted(hits / count, _RECALLS)].mean())
    return 100 * float(np.mean(values)) if values else float("nan")
