"""Start the ranks of a run, or join those that torchrun or SLURM started."""

import argparse
import os
import re
import socket
import tempfile
from collections.abc import Callable
from datetime import timedelta

import torch
from detectron2.engine import launch as launch_on_gpus
from detectron2.utils import comm
from torch import distributed
from torch.multiprocessing.spawn import ProcessRaisedException, spawn

from .distributed import leave
from ..errors import InputError, require
from cornercase_d2.engine.experiment import Experiment

Load = Callable[[argparse.Namespace], Experiment]
Run = Callable[[Experiment, argparse.Namespace], None]


def launch(load: Load, run: Run, args: argparse.Namespace) -> None:
    """Call `run(load(args), args)` on every rank. `args` holds Detectron2's flags."""
    experiment = load(args)
    on_cpu = experiment.cfg.MODEL.DEVICE == "cpu"
    if args.num_gpus * args.num_machines > 1:
        _spawn(load, run, args, on_cpu)
    elif (place := _place_in_job()) is not None:
        require(
            "MASTER_ADDR" in os.environ and "MASTER_PORT" in os.environ,
            "The ranks need MASTER_ADDR and MASTER_PORT to find each other. Export both.",
        )
        _join("env://", *place, on_cpu)
        run(experiment, args)
        leave()
    else:
        run(experiment, args)


def _place_in_job() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, if another program started several."""
    env = os.environ
    if "RANK" in env and "WORLD_SIZE" in env:
        rank, size = env["RANK"], env["WORLD_SIZE"]
    else:
        # A batch script has SLURM_NTASKS too, though nothing but srun starts that many.
        rank, size = env.get("SLURM_PROCID", "0"), env.get("SLURM_STEP_NUM_TASKS", "1")
    return (int(rank), int(size)) if int(size) > 1 else None


def _join(url: str, rank: int, size: int, on_cpu: bool) -> None:
    if not on_cpu:
        # SLURM may show each task only its own GPU.
        local_rank = int(os.getenv("LOCAL_RANK", os.getenv("SLURM_LOCALID", "0")))
        torch.cuda.set_device(local_rank % torch.cuda.device_count())
    backend = "gloo" if on_cpu else "nccl"
    # As long as Detectron2's launcher waits. torch gives NCCL a third of that.
    distributed.init_process_group(backend, url, timedelta(minutes=30), size, rank)
    hosts = comm.all_gather(socket.gethostname())
    machines = [[n for n, x in enumerate(hosts) if x == host] for host in dict.fromkeys(hosts)]
    # Detectron2's own launcher sets this, in 0.6 and on its main branch alike.
    comm._LOCAL_PROCESS_GROUP, _ = distributed.new_subgroups_by_enumeration(machines)


def _spawn(load: Load, run: Run, args: argparse.Namespace, on_cpu: bool) -> None:
    available = torch.cuda.device_count()
    require(
        on_cpu or args.num_gpus <= available,
        f"--num-gpus is {args.num_gpus}, and this machine has {available}.",
    )
    try:
        if on_cpu:
            # Detectron2 0.6's launcher needs CUDA.
            with tempfile.TemporaryDirectory() as folder:
                url = args.dist_url if args.num_machines > 1 else f"file://{folder}/store"
                spawn(_cpu_rank, (url, load, run, args), args.num_gpus)
        else:
            machines = (args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
            launch_on_gpus(_load_and_run, *machines, args=(load, run, args))
    except ProcessRaisedException as error:
        kinds = "InputError|UADError|OSError|FloatingPointError"
        messages = re.split(rf"(?m)^(?:[\w.]*\.)?(?:{kinds}): ", str(error))
        if len(messages) == 1 or "Traceback" in messages[-1]:
            raise
        raise InputError(messages[-1].strip()) from error


def _cpu_rank(local_rank: int, url: str, load: Load, run: Run, args: argparse.Namespace) -> None:
    torch.set_num_threads(max(torch.get_num_threads() // args.num_gpus, 1))
    rank = args.machine_rank * args.num_gpus + local_rank
    _join(url, rank, args.num_gpus * args.num_machines, on_cpu=True)
    _load_and_run(load, run, args)


def _load_and_run(load: Load, run: Run, args: argparse.Namespace) -> None:
    run(load(args), args)
    leave()
