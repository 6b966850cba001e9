"""What several commands have in common."""

import argparse
import warnings

from detectron2.utils.file_io import PathManager


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers data sets, heads or config keys; may be repeated",
    )


def silence_false_alarms() -> None:
    """Libraries under Detectron2 log a traceback and two warnings that users can't act on."""
    PathManager.set_logging(False)
    warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")
    warnings.filterwarnings("ignore", "The given NumPy array is not writable", module="detectron2")
