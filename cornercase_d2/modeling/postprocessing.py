"""The hook from samples to predictions: clusters, then criteria.

Shape letters:
    C: clusters    K: classes    H, W: the original image's size
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.structures import Boxes, Instances
from detectron2.utils.registry import Registry

from cornercase.method.boxes import sizes
from cornercase.method.candidates import measure_support
from cornercase.method.clustering import CLUSTERING_REGISTRY, consensus
from ..config import DEFAULTS
from cornercase.method.criteria import Groups, compute_criteria, measure_masks
from cornercase.errors import InputError, require
from cornercase.method.pasting import paste_bands, window_around
from cornercase.method.samples import Samples
from cornercase.method.small_masks import GRID_SIDE, grid_points, padded_ious

POSTPROCESSOR_REGISTRY = Registry("POSTPROCESSOR")

Postprocessor = Callable[[Samples], Instances]
Clustering = Callable[[Samples], list[np.ndarray]]


def build_postprocessor(cfg: CfgNode) -> Postprocessor:
    return _registered(POSTPROCESSOR_REGISTRY, cfg, "POSTPROCESSOR")(cfg)


def _registered(registry: Registry, cfg: CfgNode, key: str) -> Any:
    name = cfg.CORNER_CASE[key]
    if name not in registry:
        known = ", ".join(sorted(dict(registry)))
        raise InputError(f"CORNER_CASE.{key} is {name!r}; the registered ones are {known}.")
    return registry.get(name)


@POSTPROCESSOR_REGISTRY.register()
class ClusterPostprocessor:
    """Turns an image's samples into `Instances`, one per cluster, best score first."""

    @configurable
    def __init__(
        self,
        *,
        clustering: Clustering = consensus,
        max_masks: int = DEFAULTS["CORNER_CASE"]["MAX_MASKS"],
    ) -> None:
        """
        Args:
            clustering: maps samples to one array of sample indices per object.
            max_masks: how many of a cluster's samples get a mask; 0 for all.
        """
        require(max_masks >= 0, f"CORNER_CASE.MAX_MASKS must be 0 (all) or more, not {max_masks}.")
        self.clustering = clustering
        self.max_masks = max_masks

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        clustering = _registered(CLUSTERING_REGISTRY, cfg, "CLUSTERING")
        if clustering is consensus:
            share = cfg.CORNER_CASE.MIN_SHARE
            require(0 <= share <= 1, f"CORNER_CASE.MIN_SHARE must be in [0, 1], not {share}.")
            clustering = partial(consensus, min_share=share)
        return {"clustering": clustering, "max_masks": cfg.CORNER_CASE.MAX_MASKS}

    def clusters(self, samples: Samples) -> tuple[list[np.ndarray], np.ndarray]:
        """Each object's samples and its score, best first."""
        clusters = [np.sort(members) for members in self.clustering(samples) if len(members)]
        scores = np.array([_score(samples, members) for members in clusters])
        order = np.argsort(-scores, kind="stable")
        return [clusters[index] for index in order], scores[order]

    def masks(
        self, samples: Samples, clusters: list[np.ndarray]
    ) -> tuple[list[np.ndarray], torch.Tensor]:
        """The members of each cluster that get a mask, and all their low-resolution masks."""
        assert samples.predict_masks is not None
        chosen = [_spread(members, self.max_masks) for members in clusters]
        return chosen, samples.predict_masks(_join(chosen))

    def __call__(self, samples: Samples) -> Instances:
        clusters, scores = self.clusters(samples)
        counts = np.array([len(members) for members in clusters], dtype=np.int64)
        boxes, probs = samples.draws(_join(clusters))
        groups = Groups(counts * samples.draws_per_sample)
        mean_boxes, class_probs = groups.mean(boxes), groups.mean(probs)
        classes = class_probs[:, :-1].argmax(1)
        instances = Instances(
            samples.image_size,
            pred_boxes=Boxes(torch.from_numpy(mean_boxes)),
            scores=torch.from_numpy(scores).float(),
            pred_classes=torch.from_numpy(classes),
            class_probs=torch.from_numpy(class_probs).float(),
            num_samples=torch.from_numpy(counts),
        )
        measures = None
        if samples.predict_masks is not None:
            measures = _paste_and_measure(instances, samples, *self.masks(samples, clusters))
        criteria = compute_criteria(boxes, probs, groups, measures)
        instances.criteria = torch.from_numpy(criteria.values).float()
        instances.box_ious = torch.from_numpy(padded_ious(criteria.box_ious))
        if criteria.mask_ious is not None:
            instances.mask_ious = torch.from_numpy(padded_ious(criteria.mask_ious))
        if samples.candidates is not None:
            support = measure_support(mean_boxes.astype(np.float32), classes, samples.candidates)
            instances.support = torch.from_numpy(support).float()
        return instances


def _score(samples: Samples, members: np.ndarray) -> float:
    """The mean over all repetitions of their best probability for the cluster's class."""
    probs = samples.probs[members, :-1]
    best = np.zeros(samples.num_repetitions)
    label = probs.sum(0, dtype=np.float64).argmax()
    np.maximum.at(best, samples.repetitions[members], probs[:, label])
    return float(best.mean())


def _join(clusters: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, dtype=np.int64), *clusters])


def _spread(members: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` members, evenly spaced. The best ones would understate the variation."""
    if limit == 0 or len(members) <= limit:
        return members
    return members[np.arange(limit) * len(members) // limit]


def _paste_and_measure(
    instances: Instances, samples: Samples, clusters: list[np.ndarray], masks: torch.Tensor
) -> list[torch.Tensor]:
    """Give `instances` their (C, H, W) mean masks and small masks. Return each one's measures."""
    counts = [len(members) for members in clusters]
    boxes = torch.as_tensor(samples.boxes[_join(clusters)]).to(masks.device, torch.float32)
    windows = [window_around(samples.boxes[members], samples.image_size) for members in clusters]
    corners = np.array([[x.start, y.start, x.stop, y.stop] for y, x in windows], np.int64)
    corners = corners.reshape(-1, 4)
    points = torch.from_numpy(grid_points(sizes(corners)[..., None])).to(masks.device)
    mean_masks = masks.new_zeros((len(clusters), *samples.image_size), dtype=torch.bool)
    shares = masks.new_zeros((len(clusters), GRID_SIDE, GRID_SIDE), dtype=torch.float32)
    parts = zip(windows, masks.float().split(counts), boxes.split(counts), strict=False)
    measures = []
    # Half precision can't count pixels.
    with torch.autocast(masks.device.type, enabled=False):
        for index, ((rows, columns), own_masks, own_boxes) in enumerate(parts):
            bands = paste_bands(own_masks, own_boxes, (rows, columns))
            table, votes = measure_masks(bands, origin=(columns.start, rows.start))
            measures.append(table)
            mean_masks[index, rows, columns] = votes > len(own_masks) // 2
            shares[index] = votes[points[index, 1, :, None], points[index, 0]] / len(own_masks)
    instances.pred_masks, instances.mask_shares = mean_masks, shares
    instances.mask_windows = torch.from_numpy(corners)
    return measures
