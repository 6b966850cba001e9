"""Fit a decision function on an object table that has ground truth."""

import argparse
from pathlib import Path

from ..decision import CLASSIFIERS, FILE_START, DecisionFunction, cross_validate
from ..files import require_replaceable
from ..table import category_indices, read_table


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("table", type=Path, help="objects.parquet of images not trained on")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="to write")
    parser.add_argument(
        "--classifier",
        choices=CLASSIFIERS,
        default="default",
        help="gradient boosting with context (default), or one of the paper's five",
    )
    parser.add_argument("--seed", type=int, default=0, help="for sampling and fitting (0)")
    return parser


def run(args: argparse.Namespace) -> None:
    require_replaceable(args.output, FILE_START, "a decision file")
    table, provenance = read_table(args.table)
    decision = DecisionFunction.fit(table, provenance, args.classifier, args.seed)
    decision.save(args.output)
    count = (category_indices(table) >= 0).sum()
    print(f"Fitted {args.classifier} on {count} objects, and wrote {args.output}.")
    scores = cross_validate(table, args.classifier, args.seed)
    if scores is None:
        print("One image is too few to cross-validate.")
    else:
        print(f"Cross-validated on held-out images: {scores}")
