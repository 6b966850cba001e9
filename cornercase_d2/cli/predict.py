"""Add a decision function's verdicts to an object table."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..decision import DecisionFunction, Scores, image_keys
from ..errors import require
from ..evaluation.summary import count_categories, format_counts
from ..files import require_replaceable
from ..provenance import require_match
from ..table import (
    category_indices,
    feature_columns,
    read_table,
    verdict_columns,
    with_columns,
    write_table,
)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("table", type=Path, help="objects.parquet, with or without ground truth")
    parser.add_argument("--decision", type=Path, required=True, metavar="FILE", help="from fit")
    parser.add_argument("--output", type=Path, required=True, metavar="TABLE", help="to write")
    parser.add_argument(
        "--force", action="store_true", help="even if it was fitted for another model or settings"
    )
    return parser


def run(args: argparse.Namespace) -> None:
    require_replaceable(args.output, b"PAR1", "a Parquet table")
    require(
        args.table.resolve() not in args.output.resolve().parents,
        f"{args.output} would become a part of the table {args.table}. Choose another --output.",
    )
    decision = DecisionFunction.load(args.decision)
    table, provenance = read_table(args.table)
    if not args.force:
        require_match(decision.provenance, provenance, "--force")
    truth = category_indices(table)
    verdicts, probs = decision.predict(feature_columns(table))
    write_table(args.output, with_columns(table, verdict_columns(verdicts, probs)), provenance)
    print(f"Wrote {len(table)} verdicts to {args.output}.\n")
    print(format_counts(count_categories(verdicts)))
    if (truth >= 0).any():
        _print_scores(decision, table, truth, verdicts)


def _print_scores(
    decision: DecisionFunction, table: pa.Table, truth: np.ndarray, verdicts: np.ndarray
) -> None:
    keys, images = image_keys(table)
    seen = np.array([key in decision.images for key in keys])[images]
    if (truth[~seen] < 0).all():
        print("\nIt was fitted on these very images, so the figures below flatter it.")
    elif seen.any():
        print(f"\nThe figures below leave out the {seen.sum()} objects of images it was fitted on.")
        truth = np.where(seen, -1, truth)
    print(f"\nAgainst the ground truth: {Scores.of(truth, verdicts)}")
