"""`cornercase train`"""

import argparse
from dataclasses import asdict
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.engine import default_argument_parser, default_setup

from cornercase.cli.flags import add_import_flag
from cornercase.errors import require
from cornercase.inference.distributed import holding, on_first
from cornercase.io.locks import locked
from cornercase.sources.models import Model
from cornercase.store.run import Run

from .. import engine
from ..config import find_config
from .launching import launch_experiment


def parser() -> argparse.ArgumentParser:
    parser = default_argument_parser()
    add_import_flag(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    require(args.config_file, "--config-file is required.")
    args.config_file = str(find_config(args.config_file))
    launch_experiment(_run_rank, args)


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
        if args.eval_only and not args.resume:
            on_first(lambda: _record_model(cfg, args))


def _record_model(cfg: CfgNode, args: argparse.Namespace) -> None:
    """So that `select --labelled` can build it again."""
    model = Model(args.config_file, args.opts, args.imports)
    for run in (Run(engine.inference_folder(cfg, name)) for name in cfg.DATASETS.TEST):
        if run.state.path.exists():
            run.state.update(recipe=asdict(model))
