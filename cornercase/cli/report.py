"""Write the page that shows a mining run's or a table's corner cases."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..errors import require
from cornercase_d2.source import Detector, Recipe
from ..inference.earlier_masks import EarlierMasks
from ..store.run import REPORT, Run
from ..report.page import GALLERY_IMAGES, write_report, write_run_report
from ..report.rendering import require_page_replaceable
from ..store.table import read_provenance
from .shared import add_model_flags

_MAX_IMAGES = 2000


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("source", type=Path, help="the output of mine, or an object table")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="(report.html beside the table)"
    )
    parser.add_argument(
        "--images", type=int, default=GALLERY_IMAGES, help=f"in the gallery ({GALLERY_IMAGES})"
    )
    parser.add_argument(
        "--no-masks", action="store_true", help="run no model for a table of format 1"
    )
    add_model_flags(parser, help="the model of a table of format 1, to add its masks")
    return parser


def run(args: argparse.Namespace) -> None:
    require(1 <= args.images <= _MAX_IMAGES, f"--images must be 1 to {_MAX_IMAGES}.")
    table = args.source / "objects.parquet"
    table = table if table.exists() or (args.source / "run.json").exists() else args.source
    is_run = table.name == "objects.parquet" and table.with_name("run.json").exists()
    require(is_run or args.config_file or not args.opts, "KEY VALUE settings need --config-file.")
    output = args.output or table.with_name(REPORT)
    if args.output is None and table.name != "objects.parquet":
        output = table.with_suffix(".html")
    output = output / REPORT if output.is_dir() else output
    require_page_replaceable(output)
    load: Callable[[], Detector] | None = None
    if args.config_file and not args.no_masks:
        detector = Recipe(args.config_file, args.opts, args.imports).load()
        detector.require_origin(read_provenance(table))
        load = lambda: detector  # noqa: E731
    if is_run:
        mined = Run.finished(table.parent)
        with mined.state.locked(only_reads=True):
            load = None if args.no_masks else load or partial(mined.detector, args.opts)
            write_run_report(mined, output, EarlierMasks(load), args.images)
    else:
        write_report(table, output, EarlierMasks(load), args.images)
    print(f"Wrote {output}.")
