"""Choose again from a finished mining run, without running the model."""

import argparse
from pathlib import Path

from ..api import write_outcome
from ..store.run import REPORT, SELECTED, Run
from .choosing import add_labelled_flag, add_rule_flags, rule_of
from .shared import add_settings


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("run", type=Path, metavar="DIR", help="the output of mine")
    add_labelled_flag(parser)
    add_rule_flags(parser)
    add_settings(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    rule, mined = rule_of(args), Run.finished(args.run)
    with mined.state.locked():
        if not all(Path(given).exists() for given in args.labelled):
            # The run's config may register a data set of that name.
            mined.recipe(args.opts).experiment()
        notes = write_outcome(mined, rule, args.labelled, args.opts)
    print("\n".join(notes))
    print(f"See {mined.folder / SELECTED} and {mined.folder / REPORT}.")
