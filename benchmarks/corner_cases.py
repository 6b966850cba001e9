"""The tables of docs/results.md: categories, clusterings and decision functions.

    python benchmarks/corner_cases.py DATA WEIGHTS --output DIR

DATA holds val.json, test.json, val_masks.json, test_masks.json and images/. WEIGHTS is a stock
Mask R-CNN's .pth file, with its .yaml beside it.
"""

import argparse
import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from running import parser, train_net
from tabulate import tabulate

from cornercase_d2 import (
    CATEGORIES,
    DecisionFunction,
    assign_categories,
    feature_columns,
    read_table,
)
from cornercase_d2.boxes import from_xywh
from cornercase_d2.decision import CLASSIFIERS, Scores, cross_validate
from cornercase_d2.evaluation.summary import count_categories
from cornercase_d2.table import category_indices

SPLITS = ("val", "test", "val_masks", "test_masks")
MC = {"MODEL.META_ARCHITECTURE": "MCDropoutRCNN"}
MC_100 = {**MC, "MODEL.MC_DROPOUT.NUM_SAMPLES": 100}
RUNS: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "mc100": (SPLITS, MC_100),
    "mc10": (SPLITS, MC),
    "nms_off": (SPLITS, {"MODEL.META_ARCHITECTURE": "NMSOffRCNN"}),
    "mc100_all_masks": (("val_masks",), {**MC_100, "CORNER_CASE.MAX_MASKS": 0}),
    "stock": (("test",), {"MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0.3}),
    "mc10_bgm": (("test",), {**MC, "CORNER_CASE.CLUSTERING": "bgm"}),
}
VARIANTS = ("nms_off", "mc10", "mc100")


def file_of(args: argparse.Namespace, run: str, split: str, name: str) -> Path:
    return args.output / run / "inference" / split / name


def evaluate(args: argparse.Namespace, run: str) -> None:
    splits, settings = RUNS[run]
    if not file_of(args, run, splits[-1], "coco_instances_results.json").exists():
        flags = ["--eval-only", "--config-file", str(args.weights.with_suffix(".yaml"))]
        own = {
            "DATASETS.TEST": splits,
            "OUTPUT_DIR": args.output / run,
            "DATALOADER.NUM_WORKERS": 0,
        }
        train_net(args, flags, splits, {**settings, **own})


def load_results(args: argparse.Namespace, run: str, split: str) -> tuple[COCO, COCO]:
    results = json.loads(file_of(args, run, split, "coco_instances_results.json").read_bytes())
    with redirect_stdout(io.StringIO()):
        truth = COCO(args.data / f"{split}.json")
        return truth, truth.loadRes(results)


def coco_ap(args: argparse.Namespace, run: str, split: str, kind: str) -> np.ndarray:
    """AP and AP50, in percent."""
    evaluation = COCOeval(*load_results(args, run, split), kind)
    with redirect_stdout(io.StringIO()):
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * evaluation.stats[:2]


def category_row(args: argparse.Namespace, run: str, split: str) -> list[Any]:
    truth = category_indices(read_table(file_of(args, run, split, "objects.parquet"))[0])
    counts = count_categories(truth)
    return [
        *(split, run),
        *(f"{count} ({100 * count / counts.sum():.1f}%)" for count in counts),
        len(read_table(file_of(args, run, split, "missed.parquet"))[0]),
        coco_ap(args, run, split, "bbox")[1],
        coco_ap(args, run, split, "segm")[1] if split.endswith("masks") else None,
    ]


def clustering_row(args: argparse.Namespace, run: str) -> list[Any]:
    def boxes_and_classes(objects: list[dict[str, Any]]) -> tuple[np.ndarray, list[int]]:
        objects = [one for one in objects if not one.get("iscrowd")]
        boxes = from_xywh([one["bbox"] for one in objects])
        return boxes, [one["category_id"] for one in objects]

    truth, found = load_results(args, run, "test")
    categories = [
        assign_categories(
            *boxes_and_classes(found.imgToAnns[i]), *boxes_and_classes(truth.imgToAnns[i])
        )
        for i in truth.imgs
    ]
    hits = (np.concatenate(categories) == 0).sum()
    return [run, len(found.anns), hits, coco_ap(args, run, "test", "bbox")[0]]


def verdict_scores(args: argparse.Namespace, run: str, classifier: str) -> Scores:
    fitting, (test, _) = (read_table(file_of(args, run, s, "objects.parquet")) for s in SPLITS[:2])
    verdicts, _ = DecisionFunction.fit(*fitting, classifier).predict(feature_columns(test))
    return Scores.of(category_indices(test), verdicts)


def mask_limit_row(args: argparse.Namespace, run: str) -> list[Any]:
    scores = cross_validate(read_table(file_of(args, run, "val_masks", "objects.parquet"))[0])
    assert scores is not None
    return [run, coco_ap(args, run, "val_masks", "segm")[0], scores.weighted_f1, scores.macro_f1]


def main() -> None:
    args = parser(__doc__).parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda run: evaluate(args, run), RUNS))

    def show(rows: list[list[Any]], headers: list[str], digits: int) -> None:
        print(tabulate(rows, headers, "pipe", floatfmt=f".{digits}f"), end="\n\n", flush=True)

    rows = [category_row(args, run, split) for split in SPLITS for run in VARIANTS]
    show(rows, ["split", "run", *CATEGORIES, "FN", "box AP50", "mask AP50"], 1)
    rows = [clustering_row(args, run) for run in ("stock", *VARIANTS, "mc10_bgm")]
    show(rows, ["run", "detections", "TP", "box AP"], 2)
    scores = {name: [verdict_scores(args, run, name) for run in VARIANTS] for name in CLASSIFIERS}
    rows = [
        [name, *(f"{x.weighted_f1:.2f} / {x.macro_f1:.2f}" for x in scores[name])]
        for name in scores
    ]
    show(rows, ["weighted / macro F1", *VARIANTS], 2)
    print(f"mc10, default: {scores['default'][1]}\n")
    rows = [mask_limit_row(args, run) for run in ("mc100", "mc100_all_masks")]
    show(rows, ["run", "mask AP", "weighted F1", "macro F1"], 2)


if __name__ == "__main__":
    main()
