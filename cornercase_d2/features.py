"""The numbers that describe each predicted object: all that a decision function may read.

Shape letters:
    C: the objects of one image
"""

import numpy as np
from detectron2.structures import Instances

from .boxes import area, as_array, iou, share_inside, sizes
from .candidates import SUPPORT
from .criteria import CRITERIA

# Most false positives are parts or duplicates of a stronger object, which no criterion shows.
CONTEXT = (
    *("background_prob", "rival_prob", "class_purity"),
    *("relative_size", "aspect_ratio", "border_distance"),
    *("stronger_iou", "stronger_same_class_iou", "inside_stronger", "covers_stronger"),
    *("weaker_iou", "touching_score_gap", "duplicate_score_gap", "other_class_overlap"),
    *("inside_same_class", "covers_same_class"),
    *("relative_score", "scene_score", "scene_class_share"),
)
FEATURES = ("score", "num_samples", *CRITERIA, *CONTEXT, *SUPPORT)

Columns = dict[str, np.ndarray]


def detector_scores(instances: Instances) -> np.ndarray:
    """The scores that the detector gave, even where P(TP) has taken their place."""
    return as_array(instances.get_fields().get("detector_scores", instances.scores))


def object_features(instances: Instances) -> Columns:
    """One image's `FEATURES` by name, as far as the model gives them.

    They are float32 as in the object table, so that both give the same verdict.
    """
    boxes, scores = as_array(instances.pred_boxes), detector_scores(instances)
    classes, probs = as_array(instances.pred_classes, np.int64), as_array(instances.class_probs)
    context = [
        *_classes(probs),
        *_geometry(boxes, instances.image_size),
        *_neighbours(boxes, classes, scores),
        *_scene(classes, scores, probs),
    ]
    columns = {
        "score": scores,
        "num_samples": as_array(instances.num_samples),
        **dict(zip(CRITERIA, as_array(instances.criteria).T, strict=False)),
        **dict(zip(CONTEXT, context, strict=True)),
    }
    if instances.has("support"):
        columns |= zip(SUPPORT, as_array(instances.support).T, strict=False)
    return {name: values.astype(np.float32) for name, values in columns.items()}


def _classes(probs: np.ndarray) -> list[np.ndarray]:
    # The column of zeros is the rival in a model with one class.
    ranked = np.sort(np.pad(probs[:, :-1], [(0, 0), (1, 0)]), axis=1)
    return [probs[:, -1], ranked[:, -2], ranked[:, -1] / np.maximum(ranked.sum(1), 1e-12)]


def _geometry(boxes: np.ndarray, image_size: tuple[int, int]) -> list[np.ndarray]:
    width, height = np.maximum(sizes(boxes), 1).T
    corners = boxes / np.tile(image_size[::-1], 2)
    border = np.minimum(corners[:, :2], 1 - corners[:, 2:]).min(1)
    return [np.sqrt(area(boxes) / np.prod(image_size)), width / height, border]


def _neighbours(boxes: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """From (C, C) matrices whose row is the object and whose column is the other one."""
    others = 1 - np.eye(len(boxes))
    overlaps, inside = (f(boxes[:, None], boxes) * others for f in (iou, share_inside))
    stronger, same = scores > scores[:, None], classes == classes[:, None]

    def most(pairs: np.ndarray) -> np.ndarray:
        return pairs.max(1, initial=0)

    return [
        most(overlaps * stronger),
        most(overlaps * stronger * same),
        most(inside * stronger),
        most(inside.T * stronger),
        most(overlaps * ~stronger),
        most((overlaps > 0.1) * scores) - scores,
        most((overlaps > 0.5) * scores) - scores,
        most(overlaps * ~same * scores),
        (inside * same) @ scores,
        (inside.T * same) @ scores,
    ]


def _scene(classes: np.ndarray, scores: np.ndarray, probs: np.ndarray) -> list[np.ndarray]:
    """A lone horse among confident cows is probably a cow."""
    votes = scores[:, None] ** 2 * probs[:, :-1]
    of_others = votes.sum(0) - votes
    # With no other object, the share is a half.
    share = (of_others[np.arange(len(classes)), classes] + 0.05) / (of_others.sum(1) + 0.1)
    total = np.full(len(scores), np.log1p(scores.sum()))
    return [scores / scores.max(initial=1e-9), total, share]
