"""The `cornercase` command. Only the module of the command that runs is imported."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from ..errors import one_line, user_errors
from ..plugin import plugin

_COMMANDS = {
    "evaluate": "Run a model on labelled images, and count its errors of each kind.",
    "fit": "Fit a decision function on a run or table that has ground truth.",
    "mine": "Run a model over unlabelled images or videos, and choose those to label.",
    "select": "Choose again from a finished run, without running the model.",
    "report": "Write the page that shows a run's or a table's corner cases.",
    "export": "Write a run's selection as a bundle for the labellers, or a table as CSV.",
    "merge": "Merge the labels that came back into a COCO training file.",
    "predict": "Add a decision function's verdicts to an object table.",
    "analyze": "Make the corner-case paper's evaluation from tables that have ground truth.",
    "categorize": "Sort a COCO results file into the categories, in place of an earlier table.",
}
_PLUGIN_COMMANDS = {
    "train": "Train a Detectron2 model or, with --eval-only, write its run folders.",
    "cycle": "Train, mine the next images, add the chosen ones to the training set, and repeat.",
    "draw": "Draw UAD's certainty for each side of each box on images or videos.",
    "demo": "Train a tiny model on generated street scenes, and show its corner cases.",
}


def main(argv: Sequence[str] | None = None) -> int:
    words, texts = list(sys.argv[1:] if argv is None else argv), _COMMANDS | _PLUGIN_COMMANDS
    parser = argparse.ArgumentParser(
        prog="cornercase", description="Find where a detector is unsure or wrong."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, text in texts.items():
        commands.add_parser(name, help=text)
    name = parser.parse_args(words[:1]).command
    try:
        _run(name, texts[name], words[1:])
    except user_errors() as error:
        print(f"cornercase {name}: error: {one_line(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _run(name: str, text: str, words: list[str]) -> None:
    if name in _PLUGIN_COMMANDS:
        module = plugin(f"cli.{name}", "This command")
    else:
        module = importlib.import_module(f".{name}", __name__)
    parser = module.parser()
    parser.prog, parser.description = f"cornercase {name}", text
    args, rest = parser.parse_known_args(words)
    if "takes_settings" in args and not any(word.startswith("--") for word in rest):
        args.opts = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    module.run(args)
