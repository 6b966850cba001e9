"""Train a model or, with --eval-only, write its object tables."""

import argparse

import torch
from detectron2.engine import default_argument_parser, default_setup, launch

from .. import engine
from ..config import find_config
from ..errors import require


def parser() -> argparse.ArgumentParser:
    return default_argument_parser()


def run(args: argparse.Namespace) -> None:
    require(args.config_file, "--config-file is required.")
    args.config_file = str(find_config(args.config_file))
    available = torch.cuda.device_count()
    require(
        args.num_gpus * args.num_machines <= 1 or args.num_gpus <= available,
        f"--num-gpus is {args.num_gpus}, and this machine has {available}.",
    )
    launch(
        _run_rank,
        args.num_gpus,
        num_machines=args.num_machines,
        machine_rank=args.machine_rank,
        dist_url=args.dist_url,
        args=(args,),
    )


def _run_rank(args: argparse.Namespace) -> None:
    cfg = engine.load_config(args.config_file, args.opts)
    if args.eval_only:
        engine.check_evaluation(cfg)
    else:
        engine.check_training(cfg, args.resume)
    # This writes the config and the log, so a run that is refused must not get here.
    default_setup(cfg, args)
    (engine.evaluate if args.eval_only else engine.train)(cfg, args.resume)
