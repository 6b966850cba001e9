"""One image's rows of the object, image and missed-object tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from detectron2.structures import Instances

from ..method.boxes import as_array
from ..method.categories import CATEGORIES
from ..io.records import Record
from ..method.features import FEATURES, object_features
from ..method.small_masks import encode, encode_whole
from ..store.table import CORNERS, names_at, verdict_columns
from ..method.matching import Matching

_TEXTS = ("image_hash", "drive")


def image_row(record: Record, instances: Instances) -> pa.Table:
    height, width = instances.image_size
    values = {"height": height, "width": width, "status": "ok", "num_objects": len(instances)}
    return pa.table({**_identity(record, 1), **{name: [one] for name, one in values.items()}})


def object_rows(
    record: Record, instances: Instances, class_names: Sequence[str], matching: Matching | None
) -> pa.Table:
    """`record` also has "image_hash" and "in_training", None if unknown, and may have "drive"."""
    count = len(instances)
    columns: dict[str, Any] = {
        **_identity(record, count),
        **_box_and_class(instances.pred_boxes, instances.pred_classes, class_names),
        **_description(instances),
        **sample_columns(instances),
        **{x: pa.repeat(pa.scalar(record[x], pa.string()), count) for x in _TEXTS if x in record},
    }
    if record["in_training"] is not None:
        columns["in_training"] = pa.repeat(record["in_training"], count)
    if matching is not None:
        columns |= _truth_columns(matching, class_names)
    if instances.has("pred_categories"):
        verdicts = as_array(instances.pred_categories, np.int64)
        intervals = as_array(instances.box_intervals) if instances.has("box_intervals") else None
        columns |= verdict_columns(verdicts, as_array(instances.category_probs), intervals)
    return pa.table(columns)


def _description(instances: Instances) -> dict[str, Any]:
    """The features and probabilities. Of these, a detector that draws no samples has the score."""
    count = len(instances)
    columns = {
        "class_probs": pa.nulls(count, pa.list_(pa.float32())),
        **{name: pa.nulls(count, pa.float32()) for name in FEATURES},
        "score": as_array(instances.scores, np.float32),
        "num_samples": pa.nulls(count, pa.int64()),
    }
    if instances.has("criteria"):
        probs = as_array(instances.class_probs, np.float32)
        offsets = np.arange(count + 1, dtype=np.int32) * probs.shape[1]
        columns |= object_features(instances)
        columns["class_probs"] = pa.ListArray.from_arrays(offsets, probs.ravel())
        columns["num_samples"] = as_array(instances.num_samples, np.int64)
    return columns


def sample_columns(instances: Instances) -> dict[str, pa.Array]:
    """What is kept of each object's samples: their IoUs with their mean, and a small mask."""
    count, columns = len(instances), {}
    for name in "box_ious", "mask_ious":
        columns[name] = pa.nulls(count, pa.list_(pa.float32()))
        if instances.has(name):
            ious = as_array(instances.get(name), np.float32)
            offsets = np.append(0, (ious >= 0).sum(1).cumsum()).astype(np.int32)
            columns[name] = pa.ListArray.from_arrays(offsets, ious[ious >= 0])
    masks: list[bytes | None] = [None] * count
    if instances.has("mask_shares"):
        shares = as_array(instances.mask_shares)
        masks = list(map(encode, shares, instances.mask_windows.tolist()))
    elif isinstance(instances.get_fields().get("pred_masks"), torch.Tensor):
        masks = [encode_whole(mask.cpu().numpy()) for mask in instances.pred_masks]
    return {**columns, "mask": pa.array(masks, pa.binary())}


def missed_rows(record: Record, class_names: Sequence[str], matching: Matching) -> pa.Table:
    missed, truth = matching.missed, matching.truth
    objects = _box_and_class(truth.boxes[missed], truth.classes[missed], class_names)
    return pa.table({**_identity(record, len(missed)), **objects})


def _truth_columns(matching: Matching, class_names: Sequence[str]) -> dict[str, Any]:
    # An unmatched detection's index, -1, picks the null that is appended here.
    boxes = np.vstack([matching.truth.boxes, np.full(4, np.nan)])[matching.objects]
    classes = np.append(matching.truth.classes, -1)[matching.objects]
    matched = _box_and_class(boxes, classes, class_names)
    return {
        "category": names_at(CATEGORIES, matching.categories),
        **{f"gt_{name}": values for name, values in matched.items()},
        **{f"gt_{kind}_iou": _floats(matching.matched_overlap(kind)) for kind in ("box", "mask")},
    }


def _identity(record: Record, count: int) -> dict[str, pa.Array]:
    file_name = str(record.get("file_name", ""))
    return {
        "image_id": pa.repeat(record["image_id"], count),
        "file_name": pa.repeat(file_name, count),
    }


def _box_and_class(boxes: Any, classes: Any, class_names: Sequence[str]) -> dict[str, pa.Array]:
    return {
        **dict(zip(CORNERS, map(_floats, as_array(boxes).T), strict=True)),
        "class_name": names_at(class_names, as_array(classes, np.int64)),
    }


def _floats(values: np.ndarray) -> pa.Array:
    return pa.array(values.astype(np.float32), mask=np.isnan(values))
