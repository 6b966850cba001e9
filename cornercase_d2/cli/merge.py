"""Merge the labels that came back into a COCO training file."""

import argparse
from pathlib import Path

from ..labelling.merging import merge_files


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("training", type=Path, help="the COCO file so far; it is not changed")
    parser.add_argument("returned", type=Path, help="the labellers' COCO file, or its bundle")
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
    parser.add_argument(
        "--keep-crowds", action="store_true", help="the masks marked iscrowd really are crowds"
    )
    return parser


def run(args: argparse.Namespace) -> None:
    files = (args.training, args.returned, args.output)
    merged = merge_files(*files, args.images, args.training_images, args.keep_crowds)
    print(f"{merged}\nWrote {args.output}.")
    if merged.added and args.training_images is None:
        print("Copy the new images into the training file's image folder.")
