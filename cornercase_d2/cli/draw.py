"""`cornercase draw`"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode
from detectron2.engine import DefaultPredictor
from detectron2.layers import nms
from tqdm import tqdm

from cornercase.cli.flags import add_config_flags
from cornercase.errors import require
from cornercase.io.media import find_media, output_names, redraw
from uad_d2 import UAD

from .. import engine
from ..checkpoints import load_strictly
from ..data.catalog import class_names_of
from ..engine.classes import with_recorded_names
from ..engine.configuration import builds


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "--input", type=Path, nargs="+", required=True, help="images, videos or folders of them"
    )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--min-score", type=float, default=0.6, help="of a box to draw (0.6)")
    add_config_flags(parser, required=True)
    return parser


def run(args: argparse.Namespace) -> None:
    engine.silence_false_alarms()
    cfg = engine.load_config(args.config_file, args.opts, args.imports)
    require(builds(cfg, UAD), "Only UAD gives a certainty per side; this config builds another.")
    sources = [path.resolve() for path in find_media(args.input)]
    require(
        args.output.resolve() not in {path.parent for path in sources},
        f"{args.output} holds input files. Choose another --output.",
    )
    targets = {
        args.output / name: path for name, path in zip(output_names(sources), sources, strict=True)
    }
    annotate = _annotator(cfg, args.min_score)
    for target, source in tqdm(targets.items(), unit="file", disable=None):
        redraw(source, target, annotate, cfg.INPUT.BIT_DEPTH)
    print(f"Wrote {len(targets)} files to {args.output}.")


def _annotator(cfg: CfgNode, min_score: float) -> Callable[[np.ndarray], np.ndarray]:
    from uad_d2.drawing import draw_certainty

    # The predictor would load the weights without checking them.
    bare = cfg.clone()
    bare.merge_from_list(["MODEL.WEIGHTS", ""])
    predictor, datasets = DefaultPredictor(bare), [*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST]
    names = with_recorded_names(cfg).CORNER_CASE.CLASS_NAMES
    names = names or class_names_of(datasets, cfg.MODEL.UAD.NUM_CLASSES)
    load_strictly(predictor.model, cfg.MODEL.WEIGHTS)

    def annotate(image: np.ndarray) -> np.ndarray:
        found = predictor(image[:, :, ::-1])["instances"].to("cpu")
        found = found[found.scores >= min_score]
        # One box under several classes would be drawn over itself.
        found = found[nms(found.pred_boxes.tensor, found.scores, cfg.MODEL.UAD.NMS_THRESH_TEST)]
        return draw_certainty(image, found, names)

    return annotate
