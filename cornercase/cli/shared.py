"""What several commands have in common."""

import argparse
import logging
import warnings
from typing import Any

from detectron2.utils.file_io import PathManager

from cornercase_d2 import engine
from ..io.cvat import CVAT_FLAG, MASK_MEANINGS
from ..errors import user_errors
from ..labelling.merging import ACCEPT_FLAG


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers data sets, heads or config keys; may be repeated",
    )


def add_cvat_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        CVAT_FLAG,
        choices=MASK_MEANINGS,
        default="",
        help="what the masks are that CVAT marks iscrowd (objects if many; else it asks)",
    )


def add_accept_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        ACCEPT_FLAG, action="store_true", help="pre-labels that came back unchanged are right"
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    """`main` gives this the words that no flag took, so that they may follow a positional."""
    parser.epilog = "Config settings come last, as KEY VALUE ..."
    parser.set_defaults(opts=[], takes_settings=True)


def add_model_flags(parser: argparse.ArgumentParser, **config_file: Any) -> None:
    parser.add_argument("--config-file", metavar="FILE", **config_file)
    add_import_flag(parser)
    add_settings(parser)


def add_rank_flags(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("ranks", "As in Detectron2. torchrun and srun need none.")
    flags.add_argument("--num-gpus", type=int, default=1, help="ranks on this machine (1)")
    flags.add_argument("--num-machines", type=int, default=1)
    flags.add_argument("--machine-rank", type=int, default=0)
    flags.add_argument("--dist-url", default="auto", help="tcp://host:port, for several machines")


def load_experiment(args: argparse.Namespace) -> engine.Experiment:
    # A spawned rank starts here.
    silence_false_alarms()
    return engine.load_experiment(args.config_file, args.opts, args.imports)


def _is_unexpected(record: logging.LogRecord) -> bool:
    """The training loop logs each error's traceback before it passes the error on."""
    return not (record.exc_info and isinstance(record.exc_info[1], user_errors()))


def silence_false_alarms() -> None:
    """Libraries under Detectron2 log a traceback and two warnings that users can't act on."""
    PathManager.set_logging(False)
    # On a full disk, each line for the log file would print a traceback.
    logging.raiseExceptions = False
    logging.getLogger("detectron2.engine.train_loop").addFilter(_is_unexpected)
    warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")
    warnings.filterwarnings("ignore", "The given NumPy array is not writable", module="detectron2")
