"""The config keys that this package adds. docs/configuration.md describes them."""

import json
from collections.abc import Iterable
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from cornercase.errors import InputError
from cornercase.method.categories import MIN_IOU, TP_IOU
from cornercase.method.matching import Matcher
from cornercase.method.summarizing import MAX_MASKS

SHIPPED_CONFIGS = Path(__file__).parent / "configs"

DEFAULTS: dict[str, Any] = {
    "MODEL": {
        "MC_DROPOUT": {"RATE": 0.2, "NUM_SAMPLES": 10, "SEED": 0, "RPN": False, "PRUNE": 0.33},
        "ENSEMBLE": {"WEIGHTS": []},
    },
    "CORNER_CASE": {
        "CLASS_NAMES": [],
        "SCORE_THRESH": 0.3,
        "POSTPROCESSOR": "ClusterPostprocessor",
        "CLUSTERING": "consensus",
        "MIN_SHARE": 0.5,
        "MAX_MASKS": MAX_MASKS,
        "DECISION": "",
        "FORCE_DECISION": False,
        "SCORE": "detector",
        "IOU_TYPE": "box",
        "TP_IOU": TP_IOU,
        "MIN_IOU": MIN_IOU,
    },
    "DATASETS": {"COCO_JSON": [], "HOLD_OUT": [], "HOLD_OUT_SEED": 0, "CVAT_MASKS": ""},
    "INPUT": {"BIT_DEPTH": 0},
}


def add_cornercase_config(cfg: CfgNode) -> None:
    """Add this package's keys to `cfg`. Keys that it already has keep their values."""
    _fill(cfg, CfgNode(DEFAULTS))


def _fill(node: CfgNode, defaults: CfgNode) -> None:
    for key, value in defaults.items():
        if key not in node:
            node[key] = value
        elif isinstance(value, CfgNode):
            _fill(node[key], value)


def with_defaults(cfg: CfgNode) -> CfgNode:
    """A copy with this package's keys, so that a stock config needs no call to add them."""
    cfg = cfg.clone()
    add_cornercase_config(cfg)
    return cfg


def settings_of(cfg: CfgNode, keys: Iterable[str]) -> dict[str, Any]:
    # Through JSON, so that a tuple equals the list that a stored provenance holds.
    return json.loads(json.dumps({key: reduce(getattr, key.split("."), cfg) for key in keys}))


def matcher_of(cfg: CfgNode) -> Matcher:
    node = with_defaults(cfg).CORNER_CASE
    return Matcher(node.IOU_TYPE, node.TP_IOU, node.MIN_IOU)


def find_config(name: str) -> Path:
    """A config file by its path, or a shipped one by its name, such as `COCO/x.yaml`."""
    for path in (Path(name), SHIPPED_CONFIGS / name.removeprefix("configs/")):
        if path.is_file():
            return path
    shipped = [str(path.relative_to(SHIPPED_CONFIGS)) for path in SHIPPED_CONFIGS.glob("*/*.*")]
    hint = "".join(f" Did you mean {one}?" for one in get_close_matches(name, sorted(shipped), 1))
    raise InputError(f"There is no config file {name}.{hint}")
