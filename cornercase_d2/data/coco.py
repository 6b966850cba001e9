"""Read COCO files as labelling tools really write them."""

from __future__ import annotations

import logging
import math
import os
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

from detectron2.structures import BoxMode
from detectron2.utils.file_io import PathManager
from pycocotools import mask as mask_util

from ..errors import InputError, require
from ..files import PathLike, read_json
from .images import upright_size
from .masks import clean_mask, to_rle
from .records import Record, bulk_loading

logger = logging.getLogger(f"detectron2.{__name__}")

T = TypeVar("T")


class CocoFile:
    """A COCO file's content, checked and cleaned.

    Attributes:
        records: in Detectron2's format and the file's order; without "annotations" if the file
            has no such key.
        class_names, category_ids: in the order of the ids.
    """

    def __init__(
        self, path: PathLike, image_root: PathLike = "", labelled: Collection[Any] | None = None
    ) -> None:
        """`labelled` holds the ids of the only images whose annotations are looked at."""
        self._image_root = os.fspath(image_root)
        self._classes: dict[str, int] = {}
        self._images: dict[str, Record] = {}
        with bulk_loading():
            document = read_json(path)
            require(
                isinstance(document, dict) and isinstance(document.get("images"), list),
                f'{path} is not a COCO data set: it has no "images" list.',
            )
            self._read_categories(path, document.get("categories") or [])
            self.records = list(each_entry(path, "images", document["images"], self._add_image))
            if document.get("annotations") is not None:
                entries = document["annotations"]
                if labelled is not None:
                    wanted = set(map(id_text, labelled))
                    entries = [x for x in entries if id_text(x.get("image_id")) in wanted]
                self._read_annotations(path, entries)
        if not all(isinstance(record["image_id"], int) for record in self.records):
            for record in self.records:
                record["image_id"] = str(record["image_id"])

    def _read_categories(self, path: PathLike, entries: list[Record]) -> None:
        pairs = sorted(
            each_entry(path, "categories", entries, lambda x: (int(x["id"]), str(x["name"])))
        )
        self.category_ids, self.class_names = [id_ for id_, _ in pairs], [name for _, name in pairs]
        for index, (id_, name) in enumerate(pairs):
            first = self._classes.setdefault(str(id_), index)
            require(
                first == index,
                f"{path}: the categories {pairs[first][1]!r} and {name!r} share the id {id_}. "
                "Give each its own.",
            )

    def _add_image(self, entry: Record) -> Record:
        image_id = _whole(entry["id"])
        require(str(image_id) not in self._images, "an earlier image has its id. Give each its own")
        file_name = locate(self._image_root, entry["file_name"])
        stated = entry.get("height") and entry.get("width")
        height, width = (entry["height"], entry["width"]) if stated else upright_size(file_name)
        record = {"image_id": image_id, "file_name": file_name}
        record |= {"height": int(height), "width": int(width)}
        self._images[str(image_id)] = record
        return record

    def _read_annotations(self, path: PathLike, entries: list[Record]) -> None:
        for record in self.records:
            record["annotations"] = []
        empty = 0
        for record, obj in each_entry(path, "annotations", entries, self.read_object):
            if min(obj["bbox"][2:]) > 0:
                record["annotations"].append(obj)
            else:
                empty += 1
        if empty:
            logger.warning(
                "Left out %d boxes of %s that cover no part of their image.", empty, path
            )

    def read_object(self, entry: Record, clip: bool = True) -> tuple[Record, Record]:
        """The image that an annotation or a detection belongs to, and its cleaned form."""
        record = _look_up(self._images, entry, "image_id", "images")
        label = _look_up(self._classes, entry, "category_id", "categories")
        size = (record["height"], record["width"])
        mask = clean_mask(entry.get("segmentation"), size)
        box = _box(entry, mask, size)
        box = _clip(box, size) if clip else box
        area = entry.get("area") or (
            mask_util.area(to_rle(mask, size)) if mask else box[2] * box[3]
        )
        crowd = int(entry.get("iscrowd") or 0) or int(entry.get("ignore") or 0)
        obj = {"bbox": box, "bbox_mode": BoxMode.XYWH_ABS, "category_id": label}
        obj |= {"iscrowd": int(bool(crowd)), "area": float(area)}
        return record, {**obj, "segmentation": mask} if mask else obj


def each_entry(
    path: PathLike, key: str, entries: Iterable[Any], read: Callable[[Any], T]
) -> Iterator[T]:
    """Map `read` over a file's list. A failure names the file and the entry."""
    for index, entry in enumerate(entries):
        try:
            yield read(entry)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            known = isinstance(entry, dict) and "id" in entry
            where = f"{path}: {key}[{index}]" + (f" (id {entry['id']!r})" if known else "")
            if isinstance(error, InputError):
                raise InputError(f"{where}: {str(error).rstrip('.')}.") from error
            reason = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed: {error}"
            raise InputError(f"{where} {reason}. Correct or remove it.") from error


def _look_up(known: dict[str, T], entry: Record, key: str, listing: str) -> T:
    found = known.get(id_text(entry[key]))
    if found is None:
        raise InputError(
            f'its {key} {entry[key]!r} is not in the data set\'s "{listing}". '
            "Add it there, or remove this record"
        )
    return found


def id_text(value: Any) -> str:
    return str(_whole(value))


def _whole(value: Any) -> Any:
    """An id that went through a spreadsheet or pandas may have become 7.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def locate(root: str, name: str) -> str:
    """The path of a file whose name may have been written on another system."""
    name = name.replace("\\", "/")
    if name.isascii():
        return os.path.join(root, name)
    # macOS stores accents apart from their letters, and other systems don't.
    spellings = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    paths = [os.path.join(root, one) for one in spellings]
    return next(filter(PathManager.isfile, paths), paths[0])


def _box(entry: Record, mask: Any, image_size: tuple[int, int]) -> list[float]:
    if mask and not entry.get("bbox"):
        return mask_util.toBbox(to_rle(mask, image_size)).tolist()
    box = [float(value) for value in entry["bbox"]]
    if len(box) != 4 or not math.isfinite(sum(box)) or min(box[2:]) < 0:
        raise InputError(f"its bbox {entry['bbox']} is not [x, y, width, height]. Correct it")
    return box


def _clip(box: list[float], image_size: tuple[int, int]) -> list[float]:
    x, y, width, height = box
    left, top = max(x, 0.0), max(y, 0.0)
    width = min(width - (left - x), image_size[1] - left)
    return [left, top, width, min(height - (top - y), image_size[0] - top)]
