"""A config of either kind, with the trainer class that runs it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from detectron2.config import CfgNode

from ..config import find_config
from .configuration import import_modules, load_config
from .lazy import lazy_trainer, load_lazy_config, run_settings
from .trainer import Trainer


class Experiment(NamedTuple):
    cfg: CfgNode
    trainer: type[Trainer]
    source: Any  # the whole config, to save beside the results


def load_experiment(
    config_file: str, overrides: Sequence[str] = (), imports: Sequence[str] = ()
) -> Experiment:
    if find_config(config_file).suffix != ".py":
        cfg = load_config(config_file, overrides, imports)
        return Experiment(cfg, Trainer, cfg)
    import_modules(imports)
    lazy = load_lazy_config(config_file, overrides)
    return Experiment(run_settings(lazy), lazy_trainer(lazy), lazy)
