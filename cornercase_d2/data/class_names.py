"""Find the names of a model's classes."""

import os
from contextlib import suppress
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog

from ..errors import InputError, require
from ..files import read_lines
from .coco import CocoFile
from .labels import Labels


def of_config(cfg: CfgNode, count: int) -> list[str] | None:
    """Those of the config's first data set that is known and has `count` classes."""
    for dataset in (*cfg.DATASETS.TEST, *cfg.DATASETS.TRAIN):
        names = MetadataCatalog.get(dataset).get("thing_classes")
        # A machine that only runs the model may not have its data sets.
        with suppress(InputError):
            names = names or Labels(dataset).class_names
        if names and len(names) == count:
            return list(names)
    return None


def of_option(text: str) -> list[str]:
    """From names with commas between them, a file with one a line, or a COCO file."""
    if text.lower().endswith(".json"):
        return CocoFile(text).class_names
    is_file = os.path.isfile(text) or text.lower().endswith(".txt")
    names = read_lines(Path(text)) if is_file else [name.strip() for name in text.split(",")]
    require(
        all(names) and len(set(names)) == len(names), "--classes has an empty or repeated name."
    )
    return names
