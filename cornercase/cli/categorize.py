"""Sort any detector's COCO results into the categories, and write their object table."""

import argparse
import math
from pathlib import Path

from tqdm import tqdm

from ..method.categories import MIN_IOU, TP_IOU
from ..io.coco import CocoFile
from ..io.cvat import CVAT_FLAG
from ..io.labels import Labels
from ..sources.results import CocoResults
from ..errors import require
from cornercase_d2.evaluation import CornerCaseEvaluator
from ..analysis.summary import format_counts
from ..store.table import read_table
from .shared import add_cvat_flag

_KEY = "categorize.min_score"


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("results", type=Path, help="a COCO results file")
    parser.add_argument("ground_truth", type=Path, help="a COCO file; its images are not needed")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--min-score", type=float, help="leave out lower scores (keep all)")
    parser.add_argument("--iou-type", choices=("box", "mask"), default="box")
    parser.add_argument("--tp-iou", type=float, default=TP_IOU, help="well located above (0.5)")
    parser.add_argument("--min-iou", type=float, default=MIN_IOU, help="no match below (0.1)")
    parser.add_argument(
        "--force", action="store_true", help="even if other class ids fit far better"
    )
    add_cvat_flag(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    table = args.output / "objects.parquet"
    require(
        not table.exists() or _KEY in read_table(table)[1],
        f"{args.output} holds a model's object table. Choose another --output.",
    )
    truth = CocoFile(args.ground_truth, cvat_masks=(CVAT_FLAG, args.cvat_masks))
    labels = Labels(str(args.ground_truth), truth).in_order_of(None, is_certain=args.force)
    labels.order_cure = "Use the file whose category ids the results have, or insist with --force."
    require(labels.labelled, f'{args.ground_truth} has no "annotations" to compare with.')
    rules = {"iou_type": args.iou_type, "tp_iou": args.tp_iou, "min_iou": args.min_iou}
    evaluator = CornerCaseEvaluator(labels, args.output, distributed=False, **rules)
    results = CocoResults(
        args.results, truth, -math.inf if args.min_score is None else args.min_score
    )
    for image in tqdm(truth.records, unit="image", disable=None):
        output = {"instances": results.instances(image), "provenance": {_KEY: args.min_score}}
        evaluator.process([image], [output])
    print(format_counts(evaluator.evaluate()["corner_cases"]))
    print(f"\nWrote {table}.")
