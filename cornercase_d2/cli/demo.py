"""Train a tiny model on generated street scenes, and show the corner cases that it finds."""

import argparse
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from detectron2.engine import CallbackHook
from detectron2.utils.env import seed_all_rng
from tqdm import tqdm

from .. import engine
from ..config import SHIPPED_CONFIGS
from ..data.scenes import write_scenes
from ..decision import DecisionFunction, Scores
from ..errors import require
from ..evaluation.summary import format_counts
from ..table import category_indices, read_table
from .shared import add_import_flag

_CONFIG = str(SHIPPED_CONFIGS / "demo.yaml")
_LOG = "demo.log"


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("--output", type=Path, default=Path("output/demo"), metavar="DIR")
    parser.add_argument(
        "--scenes", type=int, default=600, help="to train on, and as many to fit on (600)"
    )
    add_import_flag(parser)
    parser.add_argument("opts", nargs=argparse.REMAINDER, help="config settings: KEY VALUE ...")
    return parser


def run(args: argparse.Namespace) -> None:
    from ..report.pictures import draw_gallery, draw_scenes

    folder: Path = args.output
    require(args.scenes >= 3, "--scenes must be at least 3.")
    require(
        (folder / _LOG).exists() or not any(folder.glob("*")),
        f"{folder} holds files that the demo did not write. Choose another --output.",
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _LOG).write_text("")

    print("1/4 Drawing street scenes", flush=True)
    counts = {"demo_train": args.scenes, "demo_val": args.scenes, "demo_test": args.scenes // 3}
    datasets = [
        write_scenes(folder / "scenes", name, count, seed)
        for seed, (name, count) in enumerate(counts.items())
    ]
    settings = [
        *("DATASETS.COCO_JSON", datasets, "DATASETS.TRAIN", ["demo_train"]),
        *("DATASETS.TEST", ["demo_val"], "OUTPUT_DIR", str(folder), *args.opts),
    ]
    cfg = engine.load_config(_CONFIG, settings, args.imports)

    print("2/4 Training a tiny Mask R-CNN with dropout, and sampling it on new scenes", flush=True)
    seed_all_rng(cfg.SEED)
    with _logging_to(folder / _LOG), tqdm(total=cfg.SOLVER.MAX_ITER, disable=None) as bar:
        engine.train(cfg, hooks=[CallbackHook(after_step=lambda _: bar.update())])

    print("3/4 Fitting a decision function on those scenes", flush=True)
    decision = folder / "decision.json"
    fitting = read_table(engine.inference_folder(cfg, "demo_val") / "objects.parquet")
    DecisionFunction.fit(*fitting).save(decision)

    print("4/4 Judging the objects in unseen scenes", flush=True)
    settings += ["DATASETS.TEST", ["demo_test"], "CORNER_CASE.DECISION", str(decision)]
    settings += ["MODEL.WEIGHTS", str(folder / "model_final.pth"), "MODEL.DEVICE", cfg.MODEL.DEVICE]
    with _logging_to(folder / _LOG):
        figures = engine.evaluate(engine.load_config(_CONFIG, settings, args.imports))
    table_file = engine.inference_folder(cfg, "demo_test") / "objects.parquet"
    table, _ = read_table(table_file)
    draw_scenes(table, folder / "scenes.png")
    draw_gallery(table, folder / "corner_cases.png")

    scores = Scores.of(category_indices(table), category_indices(table, "predicted"))
    print(f"\nWhat the labels say:\n{format_counts(figures['corner_cases'])}")
    print(f"\nThe verdicts, made without labels: {scores}")
    print(f"\nPictures: {folder / 'corner_cases.png'} and {folder / 'scenes.png'}")
    print(f"Object table: {table_file}")


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Send what Detectron2 logs and pycocotools prints to a file."""
    logger = logging.getLogger("detectron2")
    level = logger.level
    with path.open("a", encoding="utf-8") as file, redirect_stdout(file):
        handler = logging.StreamHandler(file)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)
