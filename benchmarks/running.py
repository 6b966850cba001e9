"""Run `cornercase` as users do, several runs at a time."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder of COCO files, with images/ in it")
    parser.add_argument("weights", type=Path)
    parser.add_argument("--output", type=Path, required=True, help="finished runs in it are kept")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one thread each")
    return parser


def cornercase(*words: Any) -> None:
    command = [sys.executable, "-m", "cornercase_d2", *map(str, words)]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)


def settings_for(
    args: argparse.Namespace, splits: Iterable[str], settings: Mapping[str, Any]
) -> list[Any]:
    """KEY VALUE words that also name the weights, the device and the data sets."""
    files = [[name, str(args.data / f"{name}.json"), str(args.data / "images")] for name in splits]
    shared = {
        "MODEL.WEIGHTS": args.weights,
        "MODEL.DEVICE": args.device,
        "DATASETS.COCO_JSON": files,
        "DATALOADER.NUM_WORKERS": 0,
    }
    return [part for pair in {**shared, **settings}.items() for part in pair]


def peak_bytes() -> int:
    """This process's own peak. That of `getrusage` starts from its parent's."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def show(title: str, rows: Iterable[Any], headers: Sequence[str] | str, digits: int = 2) -> None:
    table = tabulate(rows, headers, "pipe", floatfmt=f".{digits}f")
    print(f"{title}\n\n{table}\n", flush=True)


def train_net(
    args: argparse.Namespace, flags: list[str], splits: Iterable[str], settings: Mapping[str, Any]
) -> None:
    cornercase("train", *flags, *settings_for(args, splits, settings))
