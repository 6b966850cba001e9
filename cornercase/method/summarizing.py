"""From an image's samples to its objects: clusters, then criteria.

Shape letters:
    C: clusters    H, W: the image's size
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .candidates import measure_support
from .cluster_masks import measure_clusters
from .clustering import consensus
from .criteria import CRITERIA, Groups, compute_criteria
from .objects import Objects
from .samples import Samples
from .small_masks import padded_ious

Clustering = Callable[[Samples], list[np.ndarray]]

MAX_MASKS = 10
_OF_ONE_PASS = np.isin(CRITERIA, ("score_top_mean", "score_2nd_mean"))
_OF_ALL_CLASSES = np.isin(CRITERIA, ("score_2nd_mean", "score_2nd_std"))


def summarize(
    samples: Samples, clustering: Clustering = consensus, max_masks: int = MAX_MASKS
) -> Objects:
    """One object per cluster, best score first. At most `max_masks` of its samples get a mask."""
    if samples.is_one_pass:
        return _each_alone(samples)
    clusters, scores = ranked_clusters(samples, clustering)
    counts = np.array([len(members) for members in clusters], dtype=np.int64)
    boxes, probs = samples.draws(np.concatenate([np.zeros(0, np.int64), *clusters]))
    groups = Groups(counts * samples.draws_per_sample)
    mean_boxes, class_probs = groups.mean(boxes), groups.mean(probs)
    fields: dict[str, Any] = {"num_samples": counts}
    measures = None
    if samples.predict_masks is not None or samples.masks is not None:
        measures, own = measure_clusters(samples, [_spread(x, max_masks) for x in clusters])
        fields |= own
    criteria = compute_criteria(boxes, probs, groups, measures)
    fields |= {"criteria": criteria.values, "box_ious": padded_ious(criteria.box_ious)}
    if criteria.mask_ious is not None:
        fields["mask_ious"] = padded_ious(criteria.mask_ious)
    classes = class_probs[:, :-1].argmax(1)
    objects = Objects(samples.image_size, mean_boxes, classes, scores, class_probs, **fields)
    return _completed(objects, samples)


def _each_alone(samples: Samples) -> Objects:
    """A single pass has no spread, so nearly all its criteria are unknown."""
    samples = samples.subset(np.argsort(-samples.scores, kind="stable"))
    boxes, probs = samples.draws(np.arange(len(samples)))
    criteria = compute_criteria(boxes, probs, Groups(np.ones(len(samples))), None).values
    criteria[:, ~(_OF_ONE_PASS[: criteria.shape[1]] & samples.has_probs)] = np.nan
    own = (samples.image_size, boxes, samples.classes, samples.scores, probs)
    return _completed(Objects(*own, criteria=criteria, masks=samples.masks), samples)


def _completed(objects: Objects, samples: Samples) -> Objects:
    if samples.candidates is not None:
        boxes = objects.boxes.astype(np.float32)
        objects = replace(
            objects, support=measure_support(boxes, objects.classes, samples.candidates)
        )
    if samples.has_probs or objects.criteria is None:
        return objects
    unknown = _OF_ALL_CLASSES[: objects.criteria.shape[1]]
    return replace(objects, class_probs=None, criteria=np.where(unknown, np.nan, objects.criteria))


def ranked_clusters(
    samples: Samples, clustering: Clustering
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each object's samples and its score, best first."""
    clusters = [np.sort(members) for members in clustering(samples) if len(members)]
    scores = np.array([_score(samples, members) for members in clusters])
    order = np.argsort(-scores, kind="stable")
    return [clusters[index] for index in order], scores[order]


def _score(samples: Samples, members: np.ndarray) -> float:
    """The mean over all repetitions of their best probability for the cluster's class."""
    probs = samples.probs[members, :-1]
    best = np.zeros(samples.num_repetitions)
    label = probs.sum(0, dtype=np.float64).argmax()
    np.maximum.at(best, samples.repetitions[members], probs[:, label])
    return float(best.mean())


def _spread(members: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` members, evenly spaced. The best ones would understate the variation."""
    if limit == 0 or len(members) <= limit:
        return members
    return members[np.arange(limit) * len(members) // limit]
