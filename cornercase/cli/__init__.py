"""The `cornercase` command."""

import argparse
import sys
from collections.abc import Sequence

from ..errors import user_errors, one_line
from . import (
    analyze,
    categorize,
    cycle,
    demo,
    draw,
    export,
    fit,
    merge,
    mine,
    predict,
    report,
    select,
    train,
)
from .shared import silence_false_alarms

_COMMANDS = {
    "train": train,
    "fit": fit,
    "predict": predict,
    "mine": mine,
    "select": select,
    "analyze": analyze,
    "report": report,
    "export": export,
    "merge": merge,
    "cycle": cycle,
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
        own, text = module.parser(), module.__doc__
        commands.add_parser(
            name, help=text, description=text, epilog=own.epilog, parents=[own], add_help=False
        )
    args, rest = parser.parse_known_args(argv)
    if "takes_settings" in args and not any(word.startswith("--") for word in rest):
        args.opts = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    silence_false_alarms()
    try:
        _COMMANDS[args.command].run(args)
    except (*user_errors(), MemoryError) as error:
        message = "Out of memory." if isinstance(error, MemoryError) else one_line(error)
        print(f"cornercase {args.command}: error: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
