"""Merge the labels that came back into a training file, by class name and image."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ..data.coco import CocoFile, each_entry, id_text, locate
from ..data.images import image_problem
from ..data.records import Record
from ..errors import InputError, require
from ..files import read_json, write_json
from .bundle import IMAGES, UNIQUE_NAME


@dataclass
class Merged:
    added: int = 0
    replaced: int = 0
    empty: int = 0
    objects: int = 0
    brush_masks: int = 0
    run_length_masks: int = 0

    def __str__(self) -> str:
        lines = [
            f"Merged {self.objects} objects in {self.added} new images, and in {self.replaced} "
            "whose earlier labels they replace."
        ]
        if self.brush_masks:
            lines.append(f"{self.brush_masks} masks were marked as crowds, and are objects now.")
        if self.empty:
            lines.append(
                f"{self.empty} images are confirmed empty. Detectron2 trains on them only with "
                "DATALOADER.FILTER_EMPTY_ANNOTATIONS False."
            )
        if self.run_length_masks:
            lines.append(
                "For these masks, Detectron2's own mapper needs INPUT.MASK_FORMAT bitmask."
            )
        return "\n".join(lines)


def merge_files(
    training: Path,
    returned: Path,
    output: Path,
    images: Path | None = None,
    training_images: Path | None = None,
    keep_crowds: bool = False,
) -> Merged:
    """
    Args:
        images: the folder of the returned images; by default it is looked for beside their file.
        training_images: the training file's image folder, which the new names then count from.
            Without it, the names stay as they are.
    """
    require(not output.exists(), f"{output} exists. Choose another --output.")
    for folder in filter(None, (images, training_images)):
        require(folder.is_dir(), f"There is no folder {folder}.")
    require(training_images or not images, "--images is of use only with --training-images.")
    CocoFile(training, training_images or "")
    document = read_json(training)
    require(document.get("annotations") is not None, f'{training} has no "annotations".')
    merged = _merge(document, _labels_file(returned), images, training_images, keep_crowds)
    write_json(output, document)
    return merged


def merge_into_empty(classes: Sequence[str], returned: Path, bundle: Path, output: Path) -> Merged:
    """Write a training file of the returned labels alone, whose names count from its folder."""
    categories = [{"id": id_, "name": name} for id_, name in enumerate(classes, start=1)]
    document = {"info": {}, "categories": categories, "images": [], "annotations": []}
    merged = _merge(document, returned, bundle / IMAGES, output.parent, keep_crowds=False)
    write_json(output, document)
    return merged


def _labels_file(path: Path) -> Path:
    require(path.suffix.lower() != ".zip", f"Unpack {path}, and name the folder or its COCO file.")
    if not path.is_dir():
        return path
    found = [*path.glob("annotations/instances_*.json"), *path.glob("labels.json")]
    require(len(found) == 1, f"{path} holds {len(found)} COCO files. Name the one to merge.")
    return found[0]


def _merge(
    document: Record, path: Path, images: Path | None, root: Path | None, keep_crowds: bool
) -> Merged:
    returned, raw = CocoFile(path), read_json(path)
    require(raw.get("annotations") is not None, f'{path} has no "annotations": it is not labelled.')
    require(returned.records, f"{path} has no images.")
    names = [record["file_name"] for record in returned.records]
    if root is not None:
        folder = images or _image_folder(path, names[0])
        for record in returned.records:
            problem = image_problem(
                {**record, "file_name": locate(str(folder), record["file_name"])}
            )
            require(not problem, f"{path}: {problem}.")
        files = (os.path.realpath(locate(str(folder), name)) for name in names)
        names = [os.path.relpath(file, root.resolve()) for file in files]
    merged = Merged()
    ids = _place_images(document, returned.records, names, merged)

    classes, used = _ClassIds(document["categories"]), Counter[str]()
    new_ids = _unused_ids(document["annotations"])

    def convert(entry: Record) -> Record | None:
        record, found = returned.read_object(entry)
        if min(found["bbox"][2:]) <= 0:
            return None
        mask = found.get("segmentation")
        # CVAT sets the flag on every brush mask, and Detectron2 does not train on crowds.
        if (
            entry.get("iscrowd")
            and isinstance(mask, dict)
            and not (keep_crowds or _is_crowd(entry))
        ):
            merged.brush_masks += found["iscrowd"]
            found["iscrowd"] = 0
        merged.run_length_masks += isinstance(mask, dict) and not found["iscrowd"]
        used[str(record["image_id"])] += 1
        category = classes.of(returned.class_names[found["category_id"]])
        own = {"id": next(new_ids), "image_id": ids[record["image_id"]], "category_id": category}
        rest = {
            key: found[key] for key in ("bbox", "area", "iscrowd", "segmentation") if key in found
        }
        return {**entry, "segmentation": [], **own, **rest}

    document["annotations"] += filter(
        None, list(each_entry(path, "annotations", raw["annotations"], convert))
    )
    merged.objects, merged.empty = used.total(), len(ids) - len(used)
    return merged


def _image_folder(path: Path, first: str) -> Path:
    """Where CVAT, FiftyOne and `export` put the images."""
    bundle, subset = path.resolve().parents[1], path.stem.removeprefix("instances_")
    options = [bundle / "images" / subset, bundle / "images", path.parent / "data", path.parent]
    found = [folder for folder in options if os.path.isfile(locate(str(folder), first))]
    require(found, f"{first} is not beside {path}. Name its folder with --images.")
    return found[0]


def _place_images(
    document: Record, records: list[Record], names: list[str], merged: Merged
) -> dict[Any, Any]:
    """Add the new images, clear the labels of known ones, and map each returned id to its own."""
    known = {_identity(entry["file_name"]): entry for entry in document["images"]}
    new_ids, ids, seen = _unused_ids(document["images"]), {}, set()
    for record, name in zip(records, names, strict=True):
        key, size = _identity(name), {side: record[side] for side in ("height", "width")}
        require(key not in seen, f"{name} is in the returned labels twice. Keep one.")
        seen.add(key)
        if (entry := known.get(key)) is None:
            entry = {"id": next(new_ids), "file_name": name, **size}
            document["images"].append(entry)
            merged.added += 1
        else:
            require(
                all(int(entry.get(side) or value) == value for side, value in size.items()),
                f"The training file has another image called {name}, of another size. "
                "Pass --training-images, so that the two can be told apart.",
            )
            merged.replaced += 1
        ids[record["image_id"]] = entry["id"]
    cleared = set(map(id_text, ids.values()))
    document["annotations"] = [
        x for x in document["annotations"] if id_text(x["image_id"]) not in cleared
    ]
    return ids


def _identity(file_name: str) -> str:
    """A bundle's names are unique, so they stay the same image in any folder."""
    path = os.path.normpath(unicodedata.normalize("NFC", file_name).replace("\\", "/"))
    return os.path.basename(path) if UNIQUE_NAME.fullmatch(path) else path


def _unused_ids(entries: Iterable[Record]) -> Iterator[int]:
    texts = (id_text(entry.get("id")) for entry in entries)
    return count(max((int(text) for text in texts if text.isdecimal()), default=0) + 1)


def _is_crowd(entry: Record) -> bool:
    """Whether a labeller said so, with an attribute of their own."""
    attributes = entry.get("attributes") or {}
    return any(str(attributes.get(x)).lower() in ("true", "1") for x in ("is_crowd", "iscrowd"))


class _ClassIds:
    def __init__(self, categories: list[Record]) -> None:
        self._categories = categories

    def of(self, name: str) -> Any:
        """By the exact name, or else by one that differs only in case or spacing."""
        for form in (str, lambda x: unicodedata.normalize("NFC", str(x)).strip().casefold()):
            found = [one["id"] for one in self._categories if form(one["name"]) == form(name)]
            if len(found) == 1:
                return found[0]
        raise InputError(
            f"the training file has {len(found) or 'no'} classes called {name!r}. "
            'Rename it, or add it to that file\'s "categories"'
        )
