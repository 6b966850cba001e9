"""The `cornercase` command."""

import argparse
import sys
from collections.abc import Sequence

from uad_d2 import UADError

from ..errors import InputError
from . import categorize, demo, draw, fit, predict, train
from .shared import silence_false_alarms

_COMMANDS = {
    "train": train,
    "fit": fit,
    "predict": predict,
    "categorize": categorize,
    "draw": draw,
    "demo": demo,
}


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
    silence_false_alarms()
    try:
        _COMMANDS[args.command].run(args)
    except (InputError, UADError, OSError) as error:
        print(f"cornercase {args.command}: error: {error}", file=sys.stderr)
        return 2
    return 0
