"""A config of either kind, with the trainer class that runs it."""

import socket
from collections.abc import Sequence
from typing import Any, NamedTuple

from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import distributed

from cornercase.inference.distributed import on_all

from ..config import find_config
from .configuration import import_modules, load_config
from .lazy import lazy_trainer, load_lazy_config, run_settings
from .trainer import Trainer


class Experiment(NamedTuple):
    cfg: CfgNode
    trainer: type[Trainer]
    source: Any  # the whole config, to save beside the results


def _group_ranks_by_machine() -> None:
    """Detectron2's own launcher sets this group, in 0.6 and on its main branch alike."""
    if comm.get_world_size() > 1 and comm._LOCAL_PROCESS_GROUP is None:
        hosts = on_all(socket.gethostname)
        machines = [[n for n, x in enumerate(hosts) if x == host] for host in dict.fromkeys(hosts)]
        comm._LOCAL_PROCESS_GROUP, _ = distributed.new_subgroups_by_enumeration(machines)


def load_experiment(
    config_file: str, overrides: Sequence[str] = (), imports: Sequence[str] = (), folder: str = ""
) -> Experiment:
    _group_ranks_by_machine()
    if find_config(config_file).suffix != ".py":
        cfg = load_config(config_file, overrides, imports, folder)
        return Experiment(cfg, Trainer, cfg)
    import_modules(imports, folder)
    lazy = load_lazy_config(config_file, overrides)
    return Experiment(run_settings(lazy, folder), lazy_trainer(lazy), lazy)
