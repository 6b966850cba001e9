"""The numbers that describe each predicted object: all that a decision function may read.

Shape letters:
    C: the objects of one image
"""

import numpy as np

from .boxes import area, iou, share_inside, sizes
from .candidates import SUPPORT
from .criteria import CRITERIA
from .objects import Objects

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


def object_features(objects: Objects) -> Columns:
    """One image's `FEATURES` by name, as far as the source gives them.

    They are float32 as in the object table, so that both give the same verdict.
    """
    boxes, scores = map(_as_stored, (objects.boxes, objects.scores))
    columns = {
        "score": scores,
        **_geometry(boxes, objects.image_size),
        **_neighbours(boxes, objects.classes, scores),
    }
    probs = scores[:, None] * np.eye(objects.classes.max(initial=0) + 2)[objects.classes]
    if objects.class_probs is not None:
        probs = _as_stored(objects.class_probs)
        columns |= _classes(probs)
    columns |= _scene(objects.classes, scores, probs)
    if objects.num_samples is not None:
        columns["num_samples"] = objects.num_samples
    for names, values in (CRITERIA, objects.criteria), (SUPPORT, objects.support):
        columns |= {} if values is None else dict(zip(names, values.T, strict=False))
    return {name: values.astype(np.float32) for name, values in columns.items()}


def _as_stored(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32).astype(np.float64)


def _classes(probs: np.ndarray) -> Columns:
    # The column of zeros is the rival in a model with one class.
    ranked = np.sort(np.pad(probs[:, :-1], [(0, 0), (1, 0)]), axis=1)
    return {
        "background_prob": probs[:, -1],
        "rival_prob": ranked[:, -2],
        "class_purity": ranked[:, -1] / np.maximum(ranked.sum(1), 1e-12),
    }


def _geometry(boxes: np.ndarray, image_size: tuple[int, int]) -> Columns:
    width, height = np.maximum(sizes(boxes), 1).T
    corners = boxes / np.tile(image_size[::-1], 2)
    border = np.minimum(corners[:, :2], 1 - corners[:, 2:]).min(1)
    return {
        "relative_size": np.sqrt(area(boxes) / np.prod(image_size)),
        "aspect_ratio": width / height,
        "border_distance": border,
    }


def _neighbours(boxes: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> Columns:
    """From (C, C) matrices whose row is the object and whose column is the other one."""
    others = 1 - np.eye(len(boxes))
    overlaps, inside = (f(boxes[:, None], boxes) * others for f in (iou, share_inside))
    stronger, same = scores > scores[:, None], classes == classes[:, None]

    def most(pairs: np.ndarray) -> np.ndarray:
        return pairs.max(1, initial=0)

    return {
        "stronger_iou": most(overlaps * stronger),
        "stronger_same_class_iou": most(overlaps * stronger * same),
        "inside_stronger": most(inside * stronger),
        "covers_stronger": most(inside.T * stronger),
        "weaker_iou": most(overlaps * ~stronger),
        "touching_score_gap": most((overlaps > 0.1) * scores) - scores,
        "duplicate_score_gap": most((overlaps > 0.5) * scores) - scores,
        "other_class_overlap": most(overlaps * ~same * scores),
        "inside_same_class": (inside * same) @ scores,
        "covers_same_class": (inside.T * same) @ scores,
    }


def _scene(classes: np.ndarray, scores: np.ndarray, probs: np.ndarray) -> Columns:
    """A lone horse among confident cows is probably a cow."""
    votes = scores[:, None] ** 2 * probs[:, :-1]
    of_others = votes.sum(0) - votes
    # With no other object, the share is a half.
    share = (of_others[np.arange(len(classes)), classes] + 0.05) / (of_others.sum(1) + 0.1)
    total = np.full(len(scores), np.log1p(scores.clip(min=0).sum()))
    return {
        "relative_score": scores / scores.max(initial=1e-9),
        "scene_score": total,
        "scene_class_share": share,
    }
