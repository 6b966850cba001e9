"""Run a model over unlabelled images or videos, and choose those to label."""

import argparse
import time
from collections import Counter
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from cornercase_d2 import engine
from ..io.class_lists import read_class_list
from ..inference.distributed import holding, on_first
from cornercase_d2.source import Detector, Recipe
from ..inference.inputs import PARTIAL, Source
from ..inference.runner import Options, failures, mine
from ..api import write_outcome
from ..store.run import REPORT, SELECTED, Run
from ..store.provenance import CLASS_NAMES
from .choosing import add_every_flag, add_labelled_flag, add_rule_flags, rule_of
from .shared import add_model_flags, add_rank_flags, load_experiment

_DEFAULT_CONFIG = "COCO/mc_dropout_10_R_50_FPN.yaml"


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "input", help="a folder tree, a list of files, a video or a data set's name"
    )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--decision", type=Path, metavar="FILE", help="from fit")
    parser.add_argument(
        "--force", action="store_true", help="even if it was fitted for another model or settings"
    )
    parser.add_argument(
        "--replace-decision", action="store_true", help="judge the objects in DIR again"
    )
    parser.add_argument("--classes", help="names: a,b,c or a file with one a line or a COCO file")
    add_every_flag(parser)
    parser.add_argument(
        "--max-failures", type=int, metavar="N", help="unreadable images to accept (1%%, or 20)"
    )
    add_labelled_flag(parser)
    add_rule_flags(parser)
    add_rank_flags(parser)
    add_model_flags(parser, default=_DEFAULT_CONFIG, help="(Mask R-CNN R50 with the zoo's weights)")
    return parser


def run(args: argparse.Namespace) -> None:
    rule_of(args)
    engine.launch(load_experiment, _run_rank, args)


def _run_rank(experiment: engine.Experiment, args: argparse.Namespace) -> None:
    started, run, rule = time.perf_counter(), Run(args.output), rule_of(args)
    node = experiment.cfg.CORNER_CASE
    options = Options(
        decision=args.decision or (Path(node.DECISION) if node.DECISION else None),
        force=args.force or node.FORCE_DECISION,
        replace_decision=args.replace_decision,
        class_names=read_class_list(args.classes) if args.classes else None,
        every=args.every,
        max_failures=args.max_failures,
    )
    source = Source.for_rank(args.input, run.folder)
    for given in args.labelled:
        Source.for_rank(given)
    detector = Detector(experiment)
    recipe = Recipe(args.config_file, args.opts, args.imports)

    def check_rule(names: list[str] | None) -> None:
        rule.check(bool(options.decision or run.decision_file), names)

    def conclude(mined: int) -> None:
        notes = write_outcome(run, rule, args.labelled)
        print("\n".join([*_summary(run, source, mined, time.perf_counter() - started), *notes]))
        print(f"See {run.folder / SELECTED} and {run.folder / REPORT}.")

    with holding(run.state.locked()):
        mined = mine(run, source, detector, recipe, options, check_rule)
        on_first(lambda: conclude(mined))


def _summary(run: Run, source: Source, mined: int, seconds: float) -> list[str]:
    images = pq.read_table(run.table("images"), columns=["status", "reason", "num_objects"])
    objects, failed = pq.read_metadata(run.table("objects")).num_rows, failures(images)
    ready = Counter(images["status"].to_pylist())["ok"]
    lines = [f"{ready} images with {objects} objects; {mined} images were new ({seconds:.0f} s)."]
    if len(failed):
        lines.append(f"Skipped {len(failed)} images, which the report lists. {failed['reason'][0]}")
    partial = images.filter(pc.equal(images["status"], PARTIAL))["reason"].to_pylist()
    if partial:
        lines.append(f"Read {len(partial)} videos in part, which the report lists. {partial[0]}")
    if source.ignored:
        lines.append(f"Ignored {source.ignored} files that are not named as images or videos.")
    if CLASS_NAMES not in run.provenance:
        lines.append("Nothing names the classes, so they are shown by number. See --classes.")
    return lines
