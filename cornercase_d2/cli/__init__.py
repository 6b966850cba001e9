"""The `cornercase` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence

from detectron2.utils.file_io import PathManager

from uad_d2 import UADError

from ..errors import InputError
from . import demo, draw, fit, predict, train

_COMMANDS = {"train": train, "fit": fit, "predict": predict, "draw": draw, "demo": demo}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="cornercase", description="Find where a detector is unsure or wrong."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        text = module.__doc__
        commands.add_parser(
            name, help=text, description=text, parents=[module.parser()], add_help=False
        )
    args = parser.parse_args(argv)
    _silence_false_alarms()
    try:
        _COMMANDS[args.command].run(args)
    except (InputError, UADError, OSError) as error:
        print(f"cornercase {args.command}: error: {error}", file=sys.stderr)
        return 2
    return 0


def _silence_false_alarms() -> None:
    """Libraries under Detectron2 log a traceback and two warnings that users can't act on."""
    PathManager.set_logging(False)
    warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")
    warnings.filterwarnings("ignore", "The given NumPy array is not writable", module="detectron2")
