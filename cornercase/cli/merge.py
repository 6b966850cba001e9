"""`cornercase merge`"""

import argparse
from pathlib import Path

from ..io.cvat import CVAT_FLAG
from ..labelling.merging import Options, merge_files
from .flags import add_accept_flag, add_cvat_flag


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("training", type=Path, help="the COCO file so far; it is not changed")
    parser.add_argument("returned", type=Path, help="the labellers' COCO file, folder or zip")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="a new file")
    parser.add_argument(
        "--training-images",
        type=Path,
        metavar="DIR",
        help="the training file's image folder, from which the new images are then reached",
    )
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="the returned images (beside their file)"
    )
    add_cvat_flag(parser)
    parser.add_argument(
        "--keep-crowds",
        dest="cvat_masks",
        action="store_const",
        const="crowds",
        help=f"the same as {CVAT_FLAG} crowds",
    )
    add_accept_flag(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    masks = (CVAT_FLAG, args.cvat_masks)
    options = Options(args.images, args.training_images, masks, args.accept_unchanged)
    print(
        f"{merge_files(args.training, args.returned, args.output, options)}\nWrote {args.output}."
    )
