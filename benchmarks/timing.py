"""Time several functions on the same inputs, in turn, so that a busy machine slows them alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import DefaultPredictor

from cornercase.io.media import find_media
from cornercase.io.reader import read_image
from cornercase_d2.engine import silence_false_alarms


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def time_in_turn(
    functions: Mapping[str, Callable[[Any], Any]], inputs: Sequence[Any], repeats: int = 3
) -> dict[str, float]:
    """Mean seconds per input. An input's time is the least of its repeats, which warm it up."""
    times = np.full((len(inputs), len(functions)), np.inf)
    for own, given in zip(times, inputs, strict=True):
        for n, function in enumerate(functions.values()):
            for _ in range(repeats):
                start = clock()
                function(given)
                own[n] = min(own[n], clock() - start)
    return dict(zip(functions, times.mean(0).tolist(), strict=True))


def read_images(folder: Path, count: int) -> list[np.ndarray]:
    """In BGR, evenly spaced through the folder."""
    paths = find_media([folder])
    chosen = paths[:: max(len(paths) // count, 1)][:count]
    return [np.asarray(read_image(str(path)))[:, :, ::-1].copy() for path in chosen]


def seconds_per_image(configs: Mapping[str, CfgNode], folder: Path) -> dict[str, float]:
    silence_false_alarms()
    predictors = {name: DefaultPredictor(cfg) for name, cfg in configs.items()}
    return time_in_turn(predictors, read_images(folder, 20), repeats=2)
