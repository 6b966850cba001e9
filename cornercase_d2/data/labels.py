"""What ground truth a registered data set has."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from detectron2.utils.file_io import PathManager
from pycocotools import mask as mask_util

from ..errors import InputError, require

Record = dict[str, Any]


class Labels:
    """A registered data set's records, with what is true of all of them."""

    def __init__(self, dataset_name: str) -> None:
        require(
            dataset_name in DatasetCatalog,
            f"The data set {dataset_name!r} is not registered. "
            "Add it to DATASETS.COCO_JSON as [name, json, image folder].",
        )
        self.name = dataset_name
        metadata = MetadataCatalog.get(dataset_name)
        self.json_file: str | None = metadata.get("json_file")
        try:
            self.records: list[Record] = DatasetCatalog.get(dataset_name)
        except (OSError, ValueError, LookupError, TypeError, AssertionError) as error:
            raise InputError(
                f"Can't load the data set {dataset_name!r} from {self.json_file or 'its files'}: "
                f"{type(error).__name__}: {error}"
            ) from error
        require(len(self.records), f"The data set {dataset_name!r} has no images.")
        # Loading a COCO file is what sets the names.
        self.class_names: list[str] | None = metadata.get("thing_classes")

    def _objects(self) -> list[Record]:
        return [obj for record in self.records for obj in record.get("annotations", ())]

    @cached_property
    def labelled(self) -> bool:
        """False for bare images, where a detection is not known to be false."""
        if self.json_file is None or self._objects():
            return any("annotations" in record for record in self.records)
        # Detectron2 loads a COCO file without labels as one whose images are all empty.
        with PathManager.open(self.json_file, "rb") as file:
            return "annotations" in json.load(file)

    @cached_property
    def has_masks(self) -> bool:
        objects = self._objects()
        return bool(objects) and all(obj.get("segmentation") is not None for obj in objects)

    def require_classes(self, count: int) -> None:
        names = self.class_names
        if names is not None and len(names) != count:
            raise InputError(
                f"The data set {self.name!r} has {len(names)} classes, and the model has {count}. "
                "Use a file that lists the model's categories, or set the model's NUM_CLASSES."
            )


@dataclass(frozen=True)
class GroundTruth:
    """One image's G objects, crowd regions included."""

    boxes: np.ndarray  # (G, 4), XYXY
    classes: np.ndarray  # (G,)
    crowd: np.ndarray  # (G,), boolean
    segmentations: list[Any]  # as Detectron2 holds them; None for an object without a mask

    @classmethod
    def of(cls, record: Record) -> GroundTruth:
        objects = record["annotations"]
        boxes = [
            BoxMode.convert([float(x) for x in obj["bbox"]], obj["bbox_mode"], BoxMode.XYXY_ABS)
            for obj in objects
        ]
        return cls(
            boxes=np.array(boxes, dtype=np.float64).reshape(-1, 4),
            classes=np.array([obj["category_id"] for obj in objects], dtype=np.int64),
            crowd=np.array([bool(obj.get("iscrowd")) for obj in objects], dtype=bool),
            segmentations=[obj.get("segmentation") for obj in objects],
        )


def to_rle(mask: Any, image_size: tuple[int, int]) -> dict[str, Any]:
    """COCO's compressed run-length form of polygons, either kind of RLE or a binary array."""
    if isinstance(mask, np.ndarray):
        return mask_util.encode(np.asfortranarray(mask, dtype=np.uint8))
    if isinstance(mask, dict):
        listed = isinstance(mask["counts"], list)
        return mask_util.frPyObjects(mask, *mask["size"]) if listed else mask
    return mask_util.merge(mask_util.frPyObjects([list(part) for part in mask], *image_size))
