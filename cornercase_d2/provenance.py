"""What made an object table, and whether a decision function fits it.

A provenance is a flat dict of JSON values. Settings go by their config names.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode

from .errors import require
from .pictures import DEPTH_KEY

Provenance = dict[str, Any]

WEIGHTS = "weights_sha256"
CLASS_NAMES = "class_names"
SEED = "MODEL.MC_DROPOUT.SEED"
FORCE_KEY = "CORNER_CASE.FORCE_DECISION True"
# How the categories were defined.
IOU_TYPE, TP_IOU, MIN_IOU = (f"CORNER_CASE.{key}" for key in ("IOU_TYPE", "TP_IOU", "MIN_IOU"))


def hash_weights(model: torch.nn.Module) -> str:
    """A digest of the loaded values, which does not depend on their file or device."""
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.to("cpu", torch.float32).contiguous().numpy().data)
    return digest.hexdigest()


def require_finite(model: torch.nn.Module, source: str) -> None:
    """Such a model finds nothing, which would pass for a result."""
    for name, tensor in model.state_dict().items():
        require(
            not isinstance(tensor, torch.Tensor) or tensor.isfinite().all(),
            f"{source} is broken: {name} holds NaN or infinity. Use an earlier checkpoint.",
        )


def from_config(cfg: CfgNode, keys: Iterable[str]) -> Provenance:
    # Through JSON, so that a tuple equals the list that a stored provenance holds.
    return json.loads(json.dumps({key: reduce(getattr, key.split("."), cfg) for key in keys}))


def of_depth(cfg: CfgNode) -> Provenance:
    """Nothing for the full 16 bits, which read as when no depth is given."""
    return {DEPTH_KEY: cfg.INPUT.BIT_DEPTH} if cfg.INPUT.BIT_DEPTH % 16 else {}


def bit_depth_of(made_by: Mapping[str, Any]) -> int:
    """With which to read an image again that the model has seen."""
    return int(made_by.get(DEPTH_KEY, 16))


def differences(
    fitted: Mapping[str, Any], given: Mapping[str, Any], seed_matters: bool = False
) -> list[str]:
    """Why a decision function that was fitted for one provenance does not fit another."""
    if fitted and not given:
        return ["these objects don't record the model and settings that made them"]
    if given and not fitted:
        return ["it was fitted on a table that did not record its model and settings"]
    fitted, given = _comparable(fitted), _comparable(given)
    # Another seed draws other samples from the same distribution.
    return [
        f"{key} was {fitted[key]!r} and is {given[key]!r}"
        for key in fitted
        if key in given and (seed_matters or key != SEED) and fitted[key] != given[key]
    ]


def _comparable(made_by: Mapping[str, Any]) -> Provenance:
    """With a LazyConfig's settings under their YAML names, and with what was once not recorded."""
    found = {DEPTH_KEY: 16, **made_by}
    if (mapper := found.pop("dataloader.test.mapper", None)) is None:
        return found
    steps = mapper.get("augmentations") or []
    sizes: tuple[Any, Any] = (steps, None)
    if len(steps) == 1 and "short_edge_length" in steps[0]:
        edges = set(np.ravel(steps[0]["short_edge_length"]).tolist())
        sizes = (edges.pop() if len(edges) == 1 else steps, steps[0].get("max_size"))
    step = found.pop("model.postprocessor", None) or {}
    clustering = step.get("clustering") or "consensus"
    own = {
        **dict(zip(("INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST"), sizes, strict=True)),
        "INPUT.FORMAT": mapper.get("image_format"),
        "MODEL.PIXEL_MEAN": found.pop("model.pixel_mean", None),
        "MODEL.PIXEL_STD": found.pop("model.pixel_std", None),
        "CORNER_CASE.POSTPROCESSOR": step.get("_target_", "ClusterPostprocessor").split(".")[-1],
        "CORNER_CASE.CLUSTERING": clustering,
        "CORNER_CASE.MAX_MASKS": step.get("max_masks", 10),
        "CORNER_CASE.MIN_SHARE": 0.5,
        "MODEL.RPN.NMS_THRESH": found.pop("model.proposal_generator.nms_thresh", None) or 0.7,
    }
    for key in "pre_nms_topk", "post_nms_topk":
        if counts := found.pop(f"model.proposal_generator.{key}", None):
            own[f"MODEL.RPN.{key.upper()}_TEST"] = counts[-1]
    return found | own


def require_match(fitted: Mapping[str, Any], given: Mapping[str, Any], override: str) -> None:
    """Refuse a mismatch. `override` tells the user how to insist."""
    reasons = differences(fitted, given)
    require(
        not reasons,
        f"The decision function does not fit: {'; '.join(reasons)}. "
        f"Fit a new one, or use it anyway with {override}.",
    )
