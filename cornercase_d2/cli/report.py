"""Write the page that shows a mining run's or a table's corner cases."""

import argparse
from pathlib import Path

from ..errors import require
from ..mining.detector import Recipe
from ..mining.outcome import REPORT
from ..mining.run import Run
from ..report.page import GALLERY_IMAGES, write_report, write_run_report
from ..report.rendering import require_page_replaceable
from ..table import read_provenance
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
    parser.add_argument("--no-masks", action="store_true", help="do not run the model")
    add_model_flags(parser, help="the model of a table, to make its masks again")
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
    detector = None
    if args.config_file and not args.no_masks:
        detector = Recipe(args.config_file, args.opts, args.imports).load()
        detector.require_origin(read_provenance(table))
    if is_run:
        mined = Run.finished(table.parent)
        with mined.state.locked():
            detector = None if args.no_masks else detector or mined.detector(args.opts)
            write_run_report(mined, output, detector, args.images)
    else:
        write_report(table, output, detector, args.images)
    print(f"Wrote {output}.")
