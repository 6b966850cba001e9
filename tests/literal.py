"""The criteria's equations written one sample at a time, to hold the fast code to."""

import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy, norm, wasserstein_distance

GRID = np.linspace(0, 1, 101)


def std(values, about=None):
    about = np.mean(values) if about is None else about
    return np.sqrt(sum((x - about) ** 2 for x in values) / max(len(values) - 1, 1))


def box_iou(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / union if union else 0.0


def cxcywh(box):
    return [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]]


def mask_box(mask, point):
    ys, xs = np.nonzero(mask)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] if len(xs) else [*point, *point]


def density(values):
    bandwidth = max(std(values) * len(values) ** (-1 / 5), 0.01)
    p = sum(norm.pdf(GRID, x, bandwidth) for x in values)
    p = p / p.sum() + 1e-10
    return p / p.sum()


def criteria(boxes, probs, masks):
    mean = probs.mean(0)
    top = mean[:-1].argmax()
    second = max((k for k in range(len(mean)) if k != top), key=lambda k: mean[k])
    result = [mean[top], std(probs[:, top]), mean[second], std(probs[:, second])]

    box = boxes.mean(0)
    size = np.maximum(cxcywh(box)[2:], 1)
    result += [std(boxes[:, i]) / size[i % 2] for i in range(4)]
    result += [std([cxcywh(b)[i] for b in boxes]) / size[i % 2] for i in range(4)]
    box_ious = [box_iou(b, box) for b in boxes]
    result += [np.mean(box_ious), std(box_ious)]

    mask = masks.mean(0) > 0.5
    own, *each = (mask_box(m, cxcywh(box)[:2]) for m in [mask, *masks])
    size = cxcywh(own)[2:] if mask.any() else size
    result += [std([cxcywh(b)[i] for b in each], cxcywh(own)[i]) / size[i % 2] for i in range(4)]
    mask_ious = [(m & mask).sum() / max((m | mask).sum(), 1) for m in masks]
    areas = [m.sum() for m in masks]
    result += [np.mean(mask_ious), std(mask_ious), std(areas) / max(np.mean(areas), 1)]

    p, q = density(box_ious), density(mask_ious)
    result += [box_iou(box, own), entropy(p, q), entropy(q, p), np.nan_to_num(jensenshannon(p, q))]
    return np.array([*result, wasserstein_distance(GRID, GRID, p, q)])
