"""What ground truth a data set has."""

from __future__ import annotations

import copy
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from pycocotools import mask as mask_util

from ..classes import NAMES_KEY, find_classes
from ..errors import InputError, require
from ..files import read_json
from .coco import LVIS_KEY, CocoFile, checked_id
from .cvat import is_unclear
from .masks import Rle, checked_mask, to_rle
from .records import Record, SharedRecords, bulk_loading
from .splits import drives


class Labels:
    """A data set's records, with what is true of all of them.

    Attributes:
        class_numbers: after `in_order_of`, the data set's own number for each of the model's
            classes, or -1 if it does not label that class. None if the numbers are the same.
        order_is_certain: whether the classes were matched to names that the model surely has.
    """

    class_numbers: list[int] | None = None
    order_is_certain = is_aligned = False
    order_cure = f"List the model's classes in their order, as {NAMES_KEY} '[\"car\", ...]'."

    def __init__(self, name: str, file: CocoFile | None = None) -> None:
        """From a registered data set's name, or from a COCO file's path and content."""
        self.name = name
        with bulk_loading():
            records = self._from_catalog() if file is None else self._from_file(file)
            self.records = SharedRecords(records)
        require(len(records), f"{self.source} has no images.")
        self.image_ids = [record.get("image_id") for record in records]
        self.file_names = [record.get("file_name", "") for record in records]
        self.drives = drives(records)
        objects = [obj for record in records for obj in record.get("annotations", ())]
        self.has_masks = any(obj.get("segmentation") is not None for obj in objects)
        self.has_objects = not all(obj.get("iscrowd") for obj in objects)
        self._used = {obj["category_id"] for obj in objects}
        require(
            not self.class_names or self._used <= set(range(len(self.class_names))),
            f"{self.source} has objects of a class that its thing_classes lack.",
        )
        self._is_exhaustive = not any(LVIS_KEY in record for record in records)
        if file is None and 4 * sum(bool(obj.get("iscrowd")) for obj in objects) > len(objects):
            self._require_no_brush_masks()
        self._has_areas = all("area" in obj for obj in objects)
        # False for bare images, where a detection is not known to be false.
        self.labelled = any("annotations" in record for record in records)
        if self.labelled and not objects and self._json_file is not None:
            # Detectron2 loads a COCO file without labels as one whose images are all empty.
            self.labelled = "annotations" in read_json(self._json_file)

    def _from_catalog(self) -> list[Record]:
        require(
            self.name in DatasetCatalog,
            f"The data set {self.name!r} is not registered. Add it to DATASETS.COCO_JSON as "
            "[name, json, image folder], or --import the module that registers it.",
        )
        metadata = MetadataCatalog.get(self.name)
        self._json_file: str | None = metadata.get("json_file")
        self.source = str(self._json_file or f"The data set {self.name!r}")
        try:
            records = DatasetCatalog.get(self.name)
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AssertionError) as error:
            reason = f"{type(error).__name__}: {error}"
            raise InputError(f"{self.source} can't be loaded: {reason}") from error
        # Loading a COCO file is what sets these two.
        self.class_names: list[str] | None = metadata.get("thing_classes")
        ids = metadata.get("thing_dataset_id_to_contiguous_id")
        self.category_ids: Sequence[int | None] | None = sorted(ids, key=ids.get) if ids else None
        return records

    def _require_no_brush_masks(self) -> None:
        """Detectron2's own loader takes them for crowds."""
        if self._json_file is not None and not hasattr(DatasetCatalog[self.name], "cvat_masks"):
            require(
                not any(map(is_unclear, read_json(self._json_file)["annotations"])),
                f"CVAT marked the masks of {self.source} as crowds. Register it in "
                "DATASETS.COCO_JSON, which reads them as objects (see DATASETS.CVAT_MASKS).",
            )

    def _from_file(self, file: CocoFile) -> list[Record]:
        self._json_file = self.source = self.name
        self.class_names, self.category_ids = file.class_names, file.category_ids
        return file.records

    @cached_property
    def positions(self) -> dict[Any, int]:
        """Each image id's index in `records`."""
        positions = {image_id: index for index, image_id in enumerate(self.image_ids)}
        require(
            len(positions) == len(self.records) and None not in positions,
            f"Each image of {self.name!r} needs an image_id of its own.",
        )
        try:
            list(map(checked_id, filter(lambda x: isinstance(x, int), positions)))
        except InputError as error:
            raise InputError(f"An image of {self.name!r}: {error}.") from error
        return positions

    def drive_of(self, image_id: Any) -> str | None:
        return self.drives[self.positions[image_id]] if self.drives else None

    def in_order_of(
        self, names: Sequence[str] | None, count: int | None = None, is_certain: bool = False
    ) -> Labels:
        """These labels with the class numbers of a model that has `names`, or else `count`."""
        own, aligned = self.class_names, copy.copy(self)
        aligned.is_aligned, aligned.order_is_certain = True, is_certain
        if not names:
            require(
                not own or count in (None, len(own)),
                f"{self.source} has {len(own or ())} classes, and the model has {count}. Set the "
                f"model's NUM_CLASSES or, to match them by name, list its classes in {NAMES_KEY}.",
            )
            return aligned
        aligned.class_names = list(names)
        if not own or own == aligned.class_names:
            return aligned
        places = find_classes(own, names)
        for name in (own[n] for n in sorted(self._used) if places[n] < 0):
            raise InputError(
                f"{self.source} has objects of the class {name!r}, and the model's classes are "
                f"{textwrap.shorten(', '.join(names), 200)}. Rename it, or list the model's "
                f"classes by the file's names in {NAMES_KEY}."
            )
        ids = dict(zip(places, self.category_ids or range(len(own)), strict=True))
        aligned.category_ids = [ids.get(n) for n in range(len(names))]
        aligned.class_numbers = [places.index(n) if n in ids else -1 for n in range(len(names))]
        aligned._used = {places[n] for n in self._used}
        with bulk_loading():
            aligned.records = SharedRecords(_renumbered(x, places) for x in self.records)
        return aligned

    def require_exhaustive(self) -> None:
        require(
            self._is_exhaustive,
            f"{self.source} is labelled as LVIS is, which leaves objects unlabelled on purpose. "
            "They would count as FPs. Evaluate on a set in which every object has a label.",
        )

    def truth(self, record: Record, image_size: tuple[int, int]) -> GroundTruth | None:
        """None for an image without labels."""
        if not self.labelled or "annotations" not in record:
            return None
        objects = record["annotations"]
        for obj in objects:
            obj.setdefault("area", self._stated_areas.get((record["image_id"], *obj["bbox"])))
            obj["segmentation"] = checked_mask(obj.get("segmentation"), record, image_size)
        return GroundTruth.of(objects, image_size)

    @cached_property
    def _stated_areas(self) -> dict[tuple[Any, ...], float]:
        """Detectron2's COCO loader drops them, and the AP of small objects depends on them."""
        if self._has_areas or self._json_file is None:
            return {}
        entries = read_json(self._json_file)["annotations"]
        return {(x["image_id"], *x["bbox"]): x["area"] for x in entries if "area" in x}


def _renumbered(record: Record, places: list[int]) -> Record:
    for obj in record.get("annotations", ()):
        obj["category_id"] = places[obj["category_id"]]
    return record


@dataclass(frozen=True)
class GroundTruth:
    """One image's G objects, crowd regions included."""

    boxes: np.ndarray  # (G, 4), XYXY
    classes: np.ndarray  # (G,)
    crowd: np.ndarray  # (G,), boolean
    masks: list[Rle | None]
    areas: list[float]  # which decide whether an object is small, medium or large

    @classmethod
    def of(cls, objects: list[Record], image_size: tuple[int, int]) -> GroundTruth:
        boxes = np.zeros((len(objects), 4))
        masks, areas = [], []
        for box, obj in zip(boxes, objects, strict=True):
            # As an array, because Detectron2 would round a list to float32.
            given = np.array([obj["bbox"]], dtype=np.float64)
            box[:] = BoxMode.convert(given, obj["bbox_mode"], BoxMode.XYXY_ABS)[0]
            mask = obj.get("segmentation")
            mask = None if mask is None else to_rle(mask, image_size)
            masks.append(mask)
            areas.append(
                obj.get("area") or (mask_util.area(mask) if mask else np.prod(box[2:] - box[:2]))
            )
        classes = np.array([obj["category_id"] for obj in objects], dtype=np.int64)
        crowd = np.array([bool(obj.get("iscrowd")) for obj in objects], dtype=bool)
        return cls(boxes, classes, crowd, masks, areas)
