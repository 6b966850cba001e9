"""From a config file and a command line to a frozen config."""

import importlib
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import yaml
from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import META_ARCH_REGISTRY

from cornercase.errors import InputError, require
from cornercase.io.reader import check_bit_depth
from uad_d2 import add_uad_config

from ..config import add_cornercase_config, find_config
from ..data import register_datasets

# A CfgNode can't hold a class, and a LazyConfig's model need not be in Detectron2's registry.
_UNREGISTERED: dict[str, Any] = {}


def default_config() -> CfgNode:
    cfg = get_cfg()
    add_cornercase_config(cfg)
    add_uad_config(cfg)
    return cfg


def architecture_of(cfg: CfgNode) -> Any:
    """The class or function that builds the model."""
    name = cfg.MODEL.META_ARCHITECTURE
    return _UNREGISTERED[name] if name in _UNREGISTERED else META_ARCH_REGISTRY.get(name)


def set_architecture(cfg: CfgNode, architecture: Any) -> None:
    name = getattr(architecture, "__name__", "")
    if dict(META_ARCH_REGISTRY).get(name) is not architecture:
        name = f"{name} at {id(architecture):#x}"
        _UNREGISTERED[name] = architecture
    cfg.merge_from_list(["MODEL.META_ARCHITECTURE", name])


def builds(cfg: CfgNode, model_class: type) -> bool:
    architecture = architecture_of(cfg)
    return isinstance(architecture, type) and issubclass(architecture, model_class)


def import_modules(names: Sequence[str], start: str = "") -> list[ModuleType]:
    """Import users' modules, each by its name or by the path of its file."""
    modules = []
    for name in names:
        is_file = name.endswith(".py")
        # An installed command does not search the working directory by itself.
        folder = str(Path(name).resolve().parent if is_file else Path(start).resolve())
        if folder not in sys.path:
            sys.path.insert(0, folder)
        try:
            modules.append(importlib.import_module(Path(name).stem if is_file else name))
        except ModuleNotFoundError as error:
            raise InputError(f"Can't --import {name}: {error}.") from error
        require(
            not is_file or Path(modules[-1].__file__ or "").resolve() == Path(name).resolve(),
            f"Can't --import {name}: another module has its name. Rename it.",
        )
    return modules


def load_config(
    config_file: str, overrides: Sequence[Any] = (), imports: Sequence[str] = (), folder: str = ""
) -> CfgNode:
    """Read a YAML file and KEY VALUE pairs, and register the data sets that they list.

    Each `add_config` or `add_*_config` function in the imported modules can add keys first.
    Relative paths count from `folder`, if they are found there.
    """
    modules = import_modules(imports, folder)
    cfg = default_config()
    for module in modules:
        for name, function in vars(module).items():
            if re.fullmatch(r"add_(\w+_)?config", name) and callable(function):
                function(cfg)
    path = find_config(config_file)
    require(path.suffix != ".py", f"{config_file} is a LazyConfig; this command reads YAML.")
    require(len(overrides) % 2 == 0, "Settings come last, in pairs: KEY VALUE [KEY VALUE ...].")
    try:
        cfg.merge_from_file(str(path))
    except (
        KeyError,
        ValueError,
        TypeError,
        AssertionError,
        AttributeError,
        RecursionError,
        yaml.YAMLError,
    ) as error:
        raise InputError(f"Can't read the config {config_file}: {error}") from error
    for key, value in zip(overrides[::2], overrides[1::2], strict=True):
        _override(cfg, key, value)
    require(
        cfg.MODEL.META_ARCHITECTURE in META_ARCH_REGISTRY,
        f"MODEL.META_ARCHITECTURE {cfg.MODEL.META_ARCHITECTURE!r} is not registered. "
        "This project adds MCDropoutRCNN, NMSOffRCNN, EnsembleRCNN, UAD, SamplingUAD and "
        "SamplingRetinaNet; --import the module that adds yours.",
    )
    return finish_config(cfg, folder)


def finish_config(cfg: CfgNode, folder: str = "") -> CfgNode:
    """Choose the device, freeze the config and register its data sets."""
    if folder and Path(folder) != Path.cwd():
        _anchor_paths(cfg, folder)
    _choose_device(cfg)
    check_bit_depth(cfg.INPUT.BIT_DEPTH)
    cfg.freeze()
    register_datasets(cfg)
    return cfg


def _anchor_paths(cfg: CfgNode, folder: str) -> None:
    def anchored(path: Any) -> Any:
        is_there = path and isinstance(path, str) and Path(folder, path).exists()
        return str(Path(folder, path)) if is_there else path

    cfg.MODEL.WEIGHTS, cfg.CORNER_CASE.DECISION = map(
        anchored, (cfg.MODEL.WEIGHTS, cfg.CORNER_CASE.DECISION)
    )
    cfg.MODEL.ENSEMBLE.WEIGHTS = list(map(anchored, cfg.MODEL.ENSEMBLE.WEIGHTS))
    cfg.DATASETS.COCO_JSON = [[x[0], *map(anchored, x[1:])] for x in cfg.DATASETS.COCO_JSON]


def _override(cfg: CfgNode, key: str, value: Any) -> None:
    try:
        try:
            cfg.merge_from_list([key, value])
        except ValueError:
            # yacs refuses a whole number, such as RATE 0, for a setting that is a float.
            cfg.merge_from_list([key, float(value)])
    except (AssertionError, KeyError) as error:
        raise InputError(f"There is no setting {key}.") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{value!r} is the wrong kind of value for {key}.") from error


@cache
def _say_once(text: str) -> None:
    print(text, file=sys.stderr)


def _choose_device(cfg: CfgNode) -> None:
    if cfg.MODEL.DEVICE.startswith("cuda") and not torch.cuda.is_available():
        _say_once("No GPU found: running on the CPU.")
        cfg.MODEL.DEVICE = "cpu"
        # It was meant for a GPU, and is slow on a CPU without bfloat16 instructions.
        cfg.SOLVER.AMP.ENABLED = False
