"""From a config file and a command line to a frozen config."""

import importlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import yaml
from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import META_ARCH_REGISTRY

from uad_d2 import add_uad_config

from ..config import add_cornercase_config, find_config
from ..data import register_datasets
from cornercase.errors import InputError, require
from cornercase.io.reader import check_bit_depth


def default_config() -> CfgNode:
    cfg = get_cfg()
    add_cornercase_config(cfg)
    add_uad_config(cfg)
    return cfg


def builds(cfg: CfgNode, model_class: type) -> bool:
    architecture = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)
    return isinstance(architecture, type) and issubclass(architecture, model_class)


def import_modules(names: Sequence[str]) -> list[ModuleType]:
    """Import users' modules, each by its name or by the path of its file."""
    modules = []
    for name in names:
        is_file = name.endswith(".py")
        # An installed command does not search the working directory by itself.
        folder = str(Path(name).resolve().parent if is_file else Path.cwd())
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
    config_file: str, overrides: Sequence[Any] = (), imports: Sequence[str] = ()
) -> CfgNode:
    """Read a YAML file and KEY VALUE pairs, and register the data sets that they list.

    Each `add_config` or `add_*_config` function in the imported modules can add keys first.
    """
    modules = import_modules(imports)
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
        "This project adds MCDropoutRCNN, NMSOffRCNN, EnsembleRCNN, UAD and SamplingUAD; "
        "--import the module that adds yours.",
    )
    return finish_config(cfg)


def finish_config(cfg: CfgNode) -> CfgNode:
    """Choose the device, freeze the config and register its data sets."""
    _choose_device(cfg)
    check_bit_depth(cfg.INPUT.BIT_DEPTH)
    cfg.freeze()
    register_datasets(cfg)
    return cfg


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


def _choose_device(cfg: CfgNode) -> None:
    if cfg.MODEL.DEVICE.startswith("cuda") and not torch.cuda.is_available():
        print("No GPU found: running on the CPU.", file=sys.stderr)
        cfg.MODEL.DEVICE = "cpu"
        # It was meant for a GPU, and is slow on a CPU without bfloat16 instructions.
        cfg.SOLVER.AMP.ENABLED = False
