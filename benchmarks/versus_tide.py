"""Count each detection by its category and by TIDE's error type.

    python benchmarks/versus_tide.py RESULTS GROUND_TRUTH [--min-score S]

It needs `pip install tidecv`.
"""

import argparse
import tempfile
from collections import defaultdict, deque
from pathlib import Path

import pandas as pd
from tidecv import TIDE, Data, datasets

from cornercase.cli import main as cornercase
from cornercase.io.files import read_json
from cornercase_d2 import CATEGORIES

NAMES = ("TP", "Loc", "Cls", "Both", "Dupe", "Bkg", "ignored", "over 100")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results")
    parser.add_argument("ground_truth")
    parser.add_argument("--min-score", type=float, default=0.0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = [args.results, args.ground_truth]
        cornercase(["categorize", *files, "--output", folder, "--min-score", str(args.min_score)])
        ours = pd.read_parquet(Path(folder, "objects.parquet"))

    found = Data("results")
    for one in datasets.COCOResult(args.results).annotations:
        if one["score"] >= args.min_score:
            found.add_detection(one["image"], one["class"], one["score"], one["bbox"])
    # TIDE's own reader needs masks.
    truth, document = Data("truth"), read_json(args.ground_truth)
    for image in document["images"]:
        truth.add_image(image["id"], image["file_name"])
    for one in document["annotations"]:
        add = truth.add_ignore_region if one.get("iscrowd") else truth.add_ground_truth
        truth.add_class(one["category_id"], str(one["category_id"]))
        add(one["image_id"], one["category_id"], one["bbox"])
    run = TIDE().evaluate(truth, found, mode=TIDE.BOX)
    errors = {x.pred["_id"]: x.short_name for x in run.errors if hasattr(x, "pred")}
    # Both keep an image's detections in the file's order.
    theirs: dict[int, deque[str]] = defaultdict(deque)
    for one in found.annotations:
        outcome = {True: "TP", None: "ignored", "unused": "over 100"}.get(one.get("used", "unused"))
        theirs[one["image"]].append(outcome or errors[one["_id"]])
    tide = pd.Series([theirs[image].popleft() for image in ours.image_id], name="TIDE")

    table = pd.crosstab(ours.category.fillna("ignored"), tide)
    table = table.reindex(index=[*CATEGORIES, "ignored"], columns=NAMES, fill_value=0)
    print(f"\n{table.to_markdown()}\n")
    labelled = [x.get_ap() for x in run.ap_data.objs.values() if x.num_gt_positives]
    print(f"TIDE: {len(run.errors) - len(errors)} missed, and AP50 {run.ap:.1f}")
    print(f"Its AP50 over the classes that have objects: {sum(labelled) / len(labelled):.1f}")


if __name__ == "__main__":
    main()
