"""What made an object table, and whether a decision function fits it.

A provenance is a flat dict of JSON values. Settings go by their config names.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import torch
from detectron2.config import CfgNode

from .errors import require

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


def from_config(cfg: CfgNode, keys: Iterable[str]) -> Provenance:
    # Through JSON, so that a tuple equals the list that a stored provenance holds.
    return json.loads(json.dumps({key: reduce(getattr, key.split("."), cfg) for key in keys}))


def differences(
    fitted: Mapping[str, Any], given: Mapping[str, Any], seed_matters: bool = False
) -> list[str]:
    """Why a decision function that was fitted for one provenance does not fit another."""
    if fitted and not given:
        return ["these objects don't record the model and settings that made them"]
    if given and not fitted:
        return ["it was fitted on a table that did not record its model and settings"]
    # Another seed draws other samples from the same distribution.
    return [
        f"{key} was {fitted[key]!r} and is {given[key]!r}"
        for key in fitted
        if key in given and (seed_matters or key != SEED) and fitted[key] != given[key]
    ]


def require_match(fitted: Mapping[str, Any], given: Mapping[str, Any], override: str) -> None:
    """Refuse a mismatch. `override` tells the user how to insist."""
    reasons = differences(fitted, given)
    require(
        not reasons,
        f"The decision function does not fit: {'; '.join(reasons)}. "
        f"Fit a new one, or use it anyway with {override}.",
    )
