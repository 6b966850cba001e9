"""Between the core's `Objects` and Detectron2's `Instances`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from detectron2.structures import Boxes, Instances

from cornercase.io.labels import Labels
from cornercase.method.boxes import as_array
from cornercase.method.objects import Objects
from cornercase.sources.classes import ModelClasses

# The fields that have one name on both sides.
_FLOATS = ("class_probs", "criteria", "support", "box_ious", "mask_ious")
_INTEGERS = ("num_samples", "mask_windows")


def instances_of(objects: Objects) -> Instances:
    fields = {"scores": objects.scores, **{name: getattr(objects, name) for name in _FLOATS}}
    fields = {name: torch.from_numpy(x).float() for name, x in fields.items() if x is not None}
    others = {"pred_classes": objects.classes, "pred_masks": objects.masks}
    others |= {name: getattr(objects, name) for name in (*_INTEGERS, "mask_shares")}
    for name, values in others.items():
        if values is not None:
            fields[name] = torch.from_numpy(values) if isinstance(values, np.ndarray) else values
    return Instances(
        objects.image_size, pred_boxes=Boxes(torch.from_numpy(objects.boxes)), **fields
    )


def objects_of(instances: Instances, own_scores: bool = True) -> Objects:
    """With the scores that the detector gave if `own_scores`, even where P(TP) took their place."""
    fields = instances.get_fields()
    scores = fields.get("detector_scores", instances.scores) if own_scores else instances.scores
    arrays: dict[str, Any] = {name: as_array(fields[name]) for name in _FLOATS if name in fields}
    arrays |= {name: as_array(fields[name], np.int64) for name in _INTEGERS if name in fields}
    return Objects(
        instances.image_size,
        as_array(instances.pred_boxes),
        as_array(instances.pred_classes, np.int64),
        as_array(scores),
        masks=fields.get("pred_masks"),
        mask_shares=fields.get("mask_shares"),
        **arrays,
    )


def aligned_to(output: Mapping[str, Any], labels: Labels) -> Labels:
    """The labels in the order of the model that gave this output, as far as it tells."""
    probs = output["instances"].get_fields().get("class_probs")
    unnamed = ModelClasses(None if probs is None else probs.shape[1] - 1)
    classes: ModelClasses = output.get("classes", unnamed)
    return classes.align(labels)
