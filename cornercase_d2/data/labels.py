"""What ground truth a data set has."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from pycocotools import mask as mask_util

from ..errors import InputError, require
from ..files import read_json
from .coco import CocoFile
from .masks import Rle, to_rle
from .records import Record, SharedRecords, bulk_loading
from .splits import drives


class Labels:
    """A data set's records, with what is true of all of them."""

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
        self.category_ids: list[int] | None = sorted(ids, key=ids.get) if ids else None
        return records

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
        return positions

    def drive_of(self, image_id: Any) -> str | None:
        return self.drives[self.positions[image_id]] if self.drives else None

    def require_classes(self, count: int) -> None:
        names = self.class_names
        if names is not None and len(names) != count:
            raise InputError(
                f"{self.source} has {len(names)} classes, and the model has {count}. "
                "Use a file that lists the model's categories, or set the model's NUM_CLASSES."
            )

    def truth(self, record: Record, image_size: tuple[int, int]) -> GroundTruth | None:
        """None for an image without labels."""
        if not self.labelled or "annotations" not in record:
            return None
        objects = record["annotations"]
        for obj in objects:
            obj.setdefault("area", self._stated_areas.get((record["image_id"], *obj["bbox"])))
        return GroundTruth.of(objects, image_size)

    @cached_property
    def _stated_areas(self) -> dict[tuple[Any, ...], float]:
        """Detectron2's COCO loader drops them, and the AP of small objects depends on them."""
        if self._has_areas or self._json_file is None:
            return {}
        entries = read_json(self._json_file)["annotations"]
        return {(x["image_id"], *x["bbox"]): x["area"] for x in entries if "area" in x}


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
