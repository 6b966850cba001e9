"""Train FCOS with centerness and UAD on one short schedule, and compare them over seeds.

    python benchmarks/uad_vs_fcos.py DATA WEIGHTS --output DIR

DATA holds train.json, test.json and images/. WEIGHTS is a ResNet-18 from tools/convert_timm.py.
A second start continues the runs that are in DIR.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, stdev

from running import parser, train_net
from tabulate import tabulate

MODELS = ("uad", "fcos")


def train(args: argparse.Namespace, model: str, seed: int) -> dict[str, float]:
    """The figures on `test` of one run."""
    folder = args.output / f"{model}_{seed}"
    if "bbox/AP" not in last_figures(folder):
        categories = json.loads((args.data / "train.json").read_bytes())["categories"]
        settings = {
            "MODEL.UAD.NUM_CLASSES": len(categories),
            "DATASETS.TRAIN": ["train"],
            "DATASETS.TEST": ["test"],
            "SOLVER.CHECKPOINT_PERIOD": 1600,
            "SEED": seed,
            "OUTPUT_DIR": folder,
        }
        flags = ["--resume", "--config-file", f"UAD/{model}_R_18_small.yaml"]
        train_net(args, flags, ["train", "test"], settings)
    return last_figures(folder)


def last_figures(folder: Path) -> dict[str, float]:
    path = folder / "metrics.json"
    lines = path.read_text().splitlines() if path.exists() else []
    return json.loads(lines[-1]) if lines else {}


def summarize(runs: list[dict[str, float]], key: str) -> str:
    values = [run[key] for run in runs]
    return f"{mean(values):.2f} ± {stdev(values):.2f} ({', '.join(f'{x:.2f}' for x in values)})"


def main() -> None:
    args = parser(__doc__).parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = [(model, pool.submit(train, args, model, s)) for s in range(3) for model in MODELS]
    runs = {model: [job.result() for name, job in jobs if name == model] for model in MODELS}

    keys = ["AP", "AP50", "AP75"]
    rows = [[name, *(summarize(runs[name], f"bbox/{key}") for key in keys)] for name in MODELS]
    print(tabulate(rows, ["model", *keys], "pipe"), end="\n\n")
    keys = ["spearman_std", "spearman_certainty", "nll", "coverage_1sigma", "coverage_2sigma"]
    sides = {side: f"-{side}" for side in ("left", "top", "right", "bottom")} | {"all": ""}
    figures = [
        [side, *(mean(run[f"uncertainty/{key}{suffix}"] for run in runs["uad"]) for key in keys)]
        for side, suffix in sides.items()
    ]
    print(tabulate(figures, ["side", *keys], "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
