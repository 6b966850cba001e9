"""Write a selection as a COCO bundle in the layout that CVAT and FiftyOne import."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image
from tqdm import tqdm

from ..boxes import area, as_array, to_xywh
from ..categories import FP
from ..data.masks import to_rle
from ..errors import require
from ..files import read_lines, replacing_folder, write_json
from ..mining.detector import Detector
from ..mining.recall import find_again, require_unchanged, rows_by_image
from ..mining.run import Run
from ..mining.values import has_verdicts
from ..pixels import Reader, reading_order, split_frame
from ..provenance import CLASS_NAMES
from ..table import boxes_of, category_indices, numbers
from .spreadsheet import write_csv

IMAGES = Path("images", "default")
ANNOTATIONS = Path("annotations", "instances_default.json")
# The end of every name that `bundle_name` makes.
UNIQUE_NAME = re.compile(r".*_[0-9a-f]{12}\.(jpg|png)")
# Without verdicts, a lower score than this stands for a predicted FP.
_MIN_SCORE = 0.5


def export_bundle(run: Run, output: Path, opts: tuple[str, ...] = ()) -> tuple[int, int]:
    """Return how many images and pre-labels it has. It appears whole or not at all."""
    require((run.folder / "selected.txt").exists(), f"{run.folder} has no selected.txt.")
    names = list(dict.fromkeys(read_lines(run.folder / "selected.txt")))
    require(names, f"{run.folder / 'selected.txt'} is empty.")
    made_by = run.provenance
    count = made_by.get("MODEL.ROI_HEADS.NUM_CLASSES") or made_by["MODEL.UAD.NUM_CLASSES"]
    classes = made_by.get(CLASS_NAMES) or [str(index) for index in range(count)]
    require_unchanged(run.table("images"), names)
    objects = rows_by_image(run.table("objects"), names)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    with replacing_folder(output) as folder:
        detector = run.detector(opts) if made_by.get("MODEL.MASK_ON") else None
        (folder / IMAGES).mkdir(parents=True)
        read, ids = Reader(), {name: id_ for id_, name in enumerate(names, start=1)}
        for name in tqdm(sorted(names, key=reading_order), unit="image", disable=None):
            image = read(name)
            entry = {"id": ids[name], "file_name": _save(name, image, folder / IMAGES)}
            images.append({**entry, "height": image.height, "width": image.width})
            for found in _pre_labels(objects[name], image, classes, detector):
                annotations.append({"id": len(annotations) + 1, "image_id": ids[name], **found})
        document = {
            "info": {"description": "Model-labelled, for people to correct"},
            "licenses": [],
            "categories": [
                {"id": id_, "name": name, "supercategory": ""}
                for id_, name in enumerate(classes, 1)
            ],
            "images": sorted(images, key=lambda entry: entry["id"]),
            "annotations": annotations,
        }
        write_json(folder / ANNOTATIONS, document)
        # The bundle leaves the house, so the paths stay behind.
        sources = {"source": sorted(names, key=reading_order)}
        sources["bundle_name"] = [entry["file_name"] for entry in images]
        write_csv(run.folder / "exported.csv", iter([pa.table(sources)]))
    return len(images), len(annotations)


def bundle_name(name: str) -> str:
    """A stem that any file system takes, and that no other image of any run gets."""
    path, frame = split_frame(name)
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", Path(path).stem)[:80].strip("-") or "image"
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return f"{stem}{'' if frame is None else f'_{frame:06}'}_{digest}"


def _save(name: str, image: Image.Image, folder: Path) -> str:
    """Copy a file that every tool shows as the model saw it; write any other anew."""
    kind, is_plain = "JPEG", False
    if split_frame(name)[1] is None:
        with Image.open(name) as stored:
            kind = "JPEG" if stored.format in ("JPEG", "MPO") else "PNG"
            # Tags can turn an image, and can tell where and by whom it was taken.
            has_tags = stored.getexif() or stored.info.keys() & {"xmp", "comment", "photoshop"}
            is_plain = stored.format == kind and stored.mode == "RGB" and not has_tags
    target = folder / f"{bundle_name(name)}.{'jpg' if kind == 'JPEG' else 'png'}"
    if is_plain:
        shutil.copyfile(name, target)
    else:
        # From the pixels alone, since a colour profile or a rotation would no longer fit.
        Image.fromarray(np.asarray(image)).save(target, quality=95, subsampling=0)
    return target.name


def _pre_labels(
    objects: pa.Table, image: Image.Image, classes: list[str], detector: Detector | None
) -> Iterator[dict[str, Any]]:
    if has_verdicts(objects):
        objects = objects.filter(pa.array(category_indices(objects, "predicted") != FP))
    else:
        objects = objects.filter(pa.array(numbers(objects, ["score"])[:, 0] >= _MIN_SCORE))
    boxes = boxes_of(objects)
    masks: list[Any] = [None] * len(boxes)
    if detector is not None and len(boxes):
        found = detector.model.conclude(detector.model.sample(detector.prepare(image))).to("cpu")
        matches = find_again(objects, as_array(found.pred_boxes), as_array(found.class_probs))
        masks = [found.pred_masks[n].numpy() if n >= 0 else None for n in matches.tolist()]
    for box, name, mask in zip(boxes, objects["class_name"].to_pylist(), masks, strict=True):
        has_mask = mask is not None and mask.any()
        yield {
            "category_id": classes.index(name) + 1,
            "bbox": to_xywh(box).round(2).tolist(),
            "area": float(np.sum(mask) if has_mask else area(box)),
            "segmentation": to_rle(mask, image.size[::-1]) if has_mask else [],
            "iscrowd": 0,
        }
