"""The `cornercase` command."""

import argparse
import sys
from collections.abc import Sequence

from detectron2.utils.file_io import PathManager

from ..errors import InputError
from . import demo, fit, predict, train

_COMMANDS = {"train": train, "fit": fit, "predict": predict, "demo": demo}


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
    # iopath's telemetry otherwise logs a harmless traceback that looks like a crash.
    PathManager.set_logging(False)
    try:
        _COMMANDS[args.command].run(args)
    except (InputError, OSError) as error:
        print(f"cornercase {args.command}: error: {error}", file=sys.stderr)
        return 2
    return 0
