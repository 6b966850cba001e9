"""Distances between a cluster's box IoU and mask IoU densities (the paper's Eq. 10 to 13)."""

import numpy as np

from .groups import Groups

GRID = np.linspace(0, 1, 101)
_MIN_BANDWIDTH = 0.01
_FLOOR = 1e-10


def iou_densities(ious: np.ndarray, groups: Groups) -> np.ndarray:
    """(C, 101) Gaussian kernel estimates on `GRID`, each positive and summing to 1."""
    bandwidth = np.maximum(groups.std(ious) * groups.sizes**-0.2, _MIN_BANDWIDTH)
    z = (ious[:, None] - GRID) / groups.expand(bandwidth)[:, None]
    return _normalize(_normalize(groups.mean(np.exp(-0.5 * z**2))) + _FLOOR)


def distances(p: np.ndarray, q: np.ndarray) -> list[np.ndarray]:
    """KL(p, q), KL(q, p), the Jensen-Shannon distance and the earth mover's distance."""
    middle = (p + q) / 2
    js = np.sqrt((_kl(p, middle) + _kl(q, middle)) / 2)
    emd = np.abs(np.cumsum(p - q, axis=1)).sum(1) * (GRID[1] - GRID[0])
    return [_kl(p, q), _kl(q, p), js, emd]


def _normalize(density: np.ndarray) -> np.ndarray:
    return density / density.sum(1, keepdims=True)


def _kl(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    # Rounding can take the sum below zero for near-equal densities.
    return np.maximum((p * np.log(p / q)).sum(1), 0)
