"""The hook from samples to predictions: clusters, then criteria."""

from collections.abc import Callable
from functools import partial
from typing import Any

from detectron2.config import CfgNode, configurable
from detectron2.structures import Instances
from detectron2.utils.registry import Registry

from cornercase.errors import InputError, require
from cornercase.method.clustering import bgm, consensus
from cornercase.method.samples import Samples
from cornercase.method.summarizing import MAX_MASKS, Clustering, summarize

from ..instances import instances_of

POSTPROCESSOR_REGISTRY = Registry("POSTPROCESSOR")
CLUSTERING_REGISTRY = Registry("CLUSTERING")
CLUSTERING_REGISTRY.register(consensus)
CLUSTERING_REGISTRY.register(bgm)

Postprocessor = Callable[[Samples], Instances]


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
        max_masks: int = MAX_MASKS,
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

    def __call__(self, samples: Samples) -> Instances:
        return instances_of(summarize(samples, self.clustering, self.max_masks))
