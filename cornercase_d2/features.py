"""The numbers that describe each predicted object: all that a decision function may read."""

import numpy as np
from detectron2.structures import Instances

from .boxes import area, as_array, iou, share_inside, sizes
from .criteria import CRITERIA

# Most false positives are parts or duplicates of a stronger object, which no criterion shows.
CONTEXT = (
    "background_prob",
    "rival_prob",
    "class_purity",
    "relative_size",
    "aspect_ratio",
    "stronger_iou",
    "stronger_same_class_iou",
    "inside_stronger",
    "covers_stronger",
)
FEATURES = ("score", "num_samples", *CRITERIA, *CONTEXT)

Columns = dict[str, np.ndarray]


def object_features(instances: Instances) -> Columns:
    """One image's `FEATURES` by name; a model without masks lacks the mask criteria.

    They are float32 as in the object table, so that both give the same verdict.
    """
    columns = {
        "score": as_array(instances.scores),
        "num_samples": as_array(instances.num_samples),
        **dict(zip(CRITERIA, as_array(instances.criteria).T, strict=False)),
        **dict(zip(CONTEXT, _context(instances), strict=True)),
    }
    return {name: values.astype(np.float32) for name, values in columns.items()}


def _context(instances: Instances) -> list[np.ndarray]:
    boxes, scores = as_array(instances.pred_boxes), as_array(instances.scores)
    classes = as_array(instances.pred_classes)
    stronger = scores > scores[:, None]
    overlaps = iou(boxes[:, None], boxes) * stronger
    inside = share_inside(boxes[:, None], boxes)
    width, height = np.maximum(sizes(boxes), 1).T
    pairs = [overlaps, overlaps * (classes == classes[:, None]), inside * stronger]
    probs = as_array(instances.class_probs)
    # The column of zeros is the rival in a model with one class.
    ranked = np.sort(np.pad(probs[:, :-1], [(0, 0), (1, 0)]), axis=1)
    return [
        probs[:, -1],
        ranked[:, -2],
        ranked[:, -1] / np.maximum(ranked.sum(1), 1e-12),
        np.sqrt(area(boxes) / np.prod(instances.image_size)),
        width / height,
        *(pair.max(1, initial=0) for pair in [*pairs, inside.T * stronger]),
    ]
