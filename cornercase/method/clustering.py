"""Group an image's samples into objects, whatever their classes.

A clustering maps `Samples` to a list of index arrays, one per object. It may leave samples out.

Shape letters:
    S: samples
"""

import math
import warnings

import numpy as np

from .boxes import centers, iou
from .samples import Samples

# Chosen on coco12 val. Lower values merge neighbours, and higher ones split objects.
_SAME_OBJECT_IOU = 0.55
# Without NMS, looser members than this pull the mean box off the object.
_MEMBER_IOU = 0.65
_BGM_COUNT_IOU = 0.5


def consensus(samples: Samples, min_share: float = 0.5) -> list[np.ndarray]:
    """The objects that at least `min_share` of the repetitions agree on.

    Without NMS there is one repetition, and each object is a box with those close around it.
    """
    if not samples.after_nms:
        return _around_best(samples, _SAME_OBJECT_IOU, _MEMBER_IOU)
    leaders = _leaders(samples)
    candidates = np.flatnonzero(leaders == np.arange(len(samples)))
    needed = max(math.ceil(min_share * samples.num_repetitions - 1e-9), 1)
    labels = _match_across_repetitions(samples, candidates, needed)
    return _split(labels[leaders])


def _best_first(samples: Samples) -> np.ndarray:
    return np.argsort(-samples.scores, kind="stable")


def _leaders(samples: Samples) -> np.ndarray:
    """For each sample, the best one that came from the same proposal: mostly itself.

    Class-wise NMS lets a proposal through under two classes, with the same probabilities.
    """
    leaders = np.arange(len(samples))
    best_classes = samples.probs[:, :-1].argmax(1)
    for index in np.flatnonzero(samples.classes != best_classes):
        peers = np.flatnonzero(
            (samples.repetitions == samples.repetitions[index]) & (samples.classes == best_classes)
        )
        twins = peers[(samples.probs[peers] == samples.probs[index]).all(1)]
        overlaps = iou(samples.boxes[twins], samples.boxes[index])
        if overlaps.any():
            leaders[index] = twins[overlaps.argmax()]
    return leaders


def _match_across_repetitions(samples: Samples, candidates: np.ndarray, needed: int) -> np.ndarray:
    """(S,) cluster labels, -1 for none. A cluster takes at most one sample from a repetition.

    NMS has already told apart the objects of one repetition, which keeps neighbours separate.
    """
    # A box that overlaps another by more than a half has its centre inside it.
    candidates = candidates[np.argsort(centers(samples.boxes[candidates])[:, 0], kind="stable")]
    xs = centers(samples.boxes[candidates])[:, 0]
    free = np.zeros(len(samples), dtype=bool)
    free[candidates] = True

    def nearest(box: np.ndarray, label: int) -> np.ndarray:
        near = candidates[xs.searchsorted(box[0]) : xs.searchsorted(box[2])]
        near = near[free[near]]
        overlaps = iou(samples.boxes[near], box)
        close = overlaps >= _SAME_OBJECT_IOU
        near = near[close]
        # With scores alone, `_leaders` can't tell that a box came under two classes.
        is_rival = (samples.classes[near] != label) & (not samples.has_probs)
        near = near[np.lexsort((near, -overlaps[close], is_rival, samples.repetitions[near]))]
        first = np.ones(len(near), dtype=bool)
        first[1:] = samples.repetitions[near[1:]] != samples.repetitions[near[:-1]]
        return near[first]

    labels = np.full(len(samples), -1)
    for rank, seed in enumerate(_best_first(samples)):
        if not free[seed]:
            continue
        members = nearest(samples.boxes[seed], samples.classes[seed])
        if len(members) > 1:
            members = nearest(samples.boxes[members].mean(0), samples.classes[seed])
        if len(members) >= needed:
            labels[members], free[members] = rank, False
        else:
            free[seed] = False
    return labels


def _around_best(samples: Samples, suppress_iou: float, member_iou: float) -> list[np.ndarray]:
    """Class-blind NMS in which each surviving box keeps the closest of those it suppressed."""
    clusters, rest = [], _best_first(samples)
    while len(rest):
        overlaps = iou(samples.boxes[rest], samples.boxes[rest[0]])
        overlaps[0] = 1
        clusters.append(rest[overlaps >= member_iou])
        rest = rest[overlaps < suppress_iou]
    return clusters


def bgm(samples: Samples) -> list[np.ndarray]:
    """The paper's Bayesian Gaussian mixture over the box corners, with scikit-learn's priors."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import BayesianGaussianMixture

    # The paper leaves the number of components open.
    components = len(_around_best(samples, _BGM_COUNT_IOU, _BGM_COUNT_IOU))
    if components < 2:
        return _split(np.zeros(len(samples), dtype=np.int64))
    mixture = BayesianGaussianMixture(n_components=components, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return _split(mixture.fit_predict(samples.boxes.astype(np.float64)))


def _split(labels: np.ndarray) -> list[np.ndarray]:
    """The indices that carry each label, in the order of the labels; -1 is no label."""
    order = np.argsort(labels, kind="stable")
    order = order[labels[order] >= 0]
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []
