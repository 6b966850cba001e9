"""How many real corner cases each way of choosing a tenth of test gets."""

import argparse
import json
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from running import cornercase, settings_for
from scipy.stats import entropy
from sources import MC, Runs

from cornercase.io.files import read_lines


def choice_rows(runs: Runs, args: argparse.Namespace) -> list[dict[str, Any]]:
    labels = json.loads((args.data / "test.json").read_bytes())
    budget = round(len(labels["images"]) / 10)
    ours = {}
    # One run serves all: the first start has no decision function, and the second adds one.
    folder, decision = args.output / "mined", args.output / "mc10" / "decision.json"
    ways: dict[str, list[Any]] = {
        "ours, criteria alone": [],
        "ours": ["--decision", decision],
        "ours, count alone": ["--class-balance", 0, "--empty-share", 0],
    }
    for name, flags in ways.items():
        kept = args.output / f"selected {name}.txt"
        if not kept.exists():
            own = ["--output", folder, "--config-file", runs.config("mc10"), "--budget", budget]
            cornercase("mine", "test", *own, *flags, *settings_for(args, ["test"], MC))
            kept.write_bytes((folder / "selected.txt").read_bytes())
        ours[name] = read_lines(kept)

    objects = pd.read_parquet(folder / "objects.parquet")
    objects["entropy"] = entropy(np.stack(objects.class_probs), axis=1)
    objects["is_case"] = objects.category.fillna("").str.endswith("CC")
    images = pd.read_parquet(folder / "images.parquet").set_index("file_name")
    counts = Counter(x["image_id"] for x in labels["annotations"] if not x.get("iscrowd"))
    images["to_label"] = [counts[x] for x in images.image_id]
    groups = objects.groupby("file_name")
    images["cases"] = groups.is_case.sum().reindex(images.index, fill_value=0)
    is_rare = objects.is_case & (objects.class_name != objects.class_name.mode()[0])
    images["rare"] = is_rare.groupby(objects.file_name).sum().reindex(images.index, fill_value=0)
    choices = {
        # The mean of all random choices.
        "random": images.index,
        "lowest score": groups.score.min().nsmallest(budget).index,
        "lowest mean score": groups.score.mean().nsmallest(budget).index,
        "highest entropy": groups.entropy.max().nlargest(budget).index,
        "summed entropy": groups.entropy.sum().nlargest(budget).index,
        "most detections": groups.size().nlargest(budget).index,
        **ours,
    }
    return [{"choice": name, **_yields(images.loc[files])} for name, files in choices.items()]


def _yields(images: pd.DataFrame) -> dict[str, str]:
    """With the standard error from resampling the chosen images."""
    cases, objects = images.cases.to_numpy(), images.to_label.to_numpy()
    draws = np.random.default_rng(0).integers(len(images), size=(1000, len(images)))
    per_image, per_object = cases[draws].mean(1), cases[draws].sum(1) / objects[draws].sum(1)
    return {
        "per image": f"{cases.mean():.2f} ± {per_image.std():.2f}",
        "per object": f"{cases.sum() / objects.sum():.3f} ± {per_object.std():.3f}",
        "per image, without the commonest class": f"{images.rare.mean():.2f}",
        "objects to label": f"{objects.mean():.1f}",
    }
