"""Read any detector's COCO results file."""

import math
from collections import defaultdict
from typing import Any

import torch
from detectron2.structures import Boxes, Instances

from ..errors import require
from ..io.coco import CocoFile, each_entry
from ..io.files import PathLike, read_json
from ..io.masks import fits_masks, to_rle
from ..io.records import Record, bulk_loading
from ..method.boxes import from_xywh


class CocoResults:
    """The detections of a results file, checked against their ground truth's file."""

    def __init__(self, path: PathLike, truth: CocoFile, min_score: float = -math.inf) -> None:
        def read(entry: Record) -> tuple[Record, Record]:
            # pycocotools does not clip detections, and its figures must hold here.
            image, found = truth.read_object(entry, clip=False)
            found["score"] = float(entry["score"])
            require(abs(found["score"]) < 1e30, "its score is not finite. Correct or remove it")
            return image, found

        self._by_image: dict[Any, list[Record]] = defaultdict(list)
        self.has_masks = False
        with bulk_loading():
            entries = read_json(path)
            require(
                isinstance(entries, list), f"{path} is not a COCO results file, which is a list."
            )
            for image, found in each_entry(path, "", entries, read):
                self.has_masks |= "segmentation" in found
                if found["score"] >= min_score:
                    self._by_image[image["image_id"]].append(found)

    def instances(self, image: Record) -> Instances:
        found, size = self._by_image.get(image["image_id"], []), (image["height"], image["width"])
        corners = from_xywh([one["bbox"] for one in found])
        instances = Instances(
            size,
            pred_boxes=Boxes(torch.from_numpy(corners)),
            scores=torch.tensor([one["score"] for one in found], dtype=torch.float64),
            pred_classes=torch.tensor([one["category_id"] for one in found], dtype=torch.int64),
        )
        if self.has_masks:
            require(fits_masks(size), f"{image['file_name']} is too large for masks.")
            empty = {"size": size, "counts": [size[0] * size[1]]}
            instances.pred_masks = [to_rle(one.get("segmentation", empty), size) for one in found]
        return instances
