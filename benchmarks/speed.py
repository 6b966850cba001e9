"""The cost of uncertainty over a plain pass, from decoded image to predictions.

    python benchmarks/speed.py CONFIG IMAGES [KEY VALUE ...]

CONFIG is a stock R-CNN's or a UAD's, with MODEL.WEIGHTS set. Each image goes through all
variants in turn, so that a busy machine slows them alike.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import torch
from detectron2.data.detection_utils import read_image
from detectron2.engine import DefaultPredictor
from detectron2.utils.file_io import PathManager
from tabulate import tabulate

from cornercase_d2.engine import load_config
from cornercase_d2.media import find_media

MC = ["MODEL.META_ARCHITECTURE", "MCDropoutRCNN", "MODEL.MC_DROPOUT.NUM_SAMPLES"]
# The first of each is the plain model.
RCNN: dict[str, list[Any]] = {
    "stock": [
        "MODEL.META_ARCHITECTURE",
        "GeneralizedRCNN",
        "MODEL.ROI_HEADS.SCORE_THRESH_TEST",
        0.3,
    ],
    "NMS off": ["MODEL.META_ARCHITECTURE", "NMSOffRCNN"],
    "10 repetitions": [*MC, 10],
    "100 repetitions": [*MC, 100],
}
UAD: dict[str, list[Any]] = {
    # UAD's own weights give FCOS a like number of candidates.
    "FCOS": [
        *("MODEL.UAD.DISTRIBUTION", "dirac", "MODEL.UAD.CLASS_LOSS", "focal"),
        *("MODEL.UAD.CRN.ENABLED", False, "MODEL.UAD.QUALITY_BRANCH", "centerness"),
    ],
    "UAD": [],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("images", type=Path, help="a folder, of which the first 40 are used")
    parser.add_argument("opts", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    PathManager.set_logging(False)
    is_uad = load_config(args.config, args.opts).MODEL.META_ARCHITECTURE == "UAD"
    predictors = {
        name: DefaultPredictor(load_config(args.config, [*args.opts, *settings]))
        for name, settings in (UAD if is_uad else RCNN).items()
    }
    images = [read_image(str(path), "BGR") for path in find_media([args.images])[:40]]
    totals = {name: torch.zeros(2, dtype=torch.float64) for name in predictors}
    for image in images:
        for name, predictor in predictors.items():
            # The first pass at a new size prepares its kernels.
            for _ in range(2):
                start = time.perf_counter()
                scores = predictor(image)["instances"].scores.cpu()
            totals[name] += torch.tensor([1000 * (time.perf_counter() - start), len(scores)])
    plain = next(iter(totals.values()))[0]
    rows = [[name, *(x / len(images)).tolist(), float(x[0] / plain)] for name, x in totals.items()]
    print(tabulate(rows, ["model", "ms per image", "objects", "cost"], "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
