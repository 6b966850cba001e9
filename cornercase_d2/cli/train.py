"""Train a model or, with --eval-only, write its object tables."""

import argparse
from pathlib import Path

from detectron2.engine import default_argument_parser, default_setup

from .. import engine
from ..config import find_config
from cornercase.inference.distributed import holding, on_first
from cornercase.errors import require
from cornercase.io.locks import locked
from cornercase.cli.shared import add_import_flag, load_experiment


def parser() -> argparse.ArgumentParser:
    parser = default_argument_parser()
    add_import_flag(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    require(args.config_file, "--config-file is required.")
    args.config_file = str(find_config(args.config_file))
    engine.launch(load_experiment, _run_rank, args)


def _run_rank(experiment: engine.Experiment, args: argparse.Namespace) -> None:
    cfg, trainer, source = experiment
    if args.eval_only:
        engine.check_evaluation(cfg, args.resume)
    else:
        engine.check_training(cfg, args.resume)
    with holding(locked(Path(cfg.OUTPUT_DIR))):
        # Another job may have come and gone during the checks.
        on_first(lambda: engine.check_output(cfg, args.resume or args.eval_only))
        # This writes the config and the log, so a run that is refused must not get here.
        default_setup(source, args)
        (engine.evaluate if args.eval_only else engine.train)(cfg, args.resume, trainer)
