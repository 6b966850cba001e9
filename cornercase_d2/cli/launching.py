"""Run a command that has a Detectron2 config on every rank."""

import argparse
from collections.abc import Callable
from functools import partial

from cornercase.inference.launching import launch

from .. import engine

Run = Callable[[engine.Experiment, argparse.Namespace], None]


def launch_experiment(run: Run, args: argparse.Namespace) -> None:
    launch(partial(_run_rank, run), args, lambda: _load(args).cfg.MODEL.DEVICE != "cpu")


def _load(args: argparse.Namespace) -> engine.Experiment:
    engine.silence_false_alarms()
    return engine.load_experiment(args.config_file, args.opts, args.imports)


def _run_rank(run: Run, args: argparse.Namespace) -> None:
    run(_load(args), args)
