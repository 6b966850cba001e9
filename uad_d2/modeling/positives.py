"""The locations that learn an object, and how well they predict its box.

Shape letters:
    P: positive locations    C: channels
Offsets are left, top, right and bottom, in strides.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Positives(NamedTuple):
    outputs: dict[str, Tensor]  # the head's, each (P, C)
    offsets: Tensor  # (P, 4), predicted
    targets: Tensor  # (P, 4)
    iou: Tensor  # (P,), detached


def iou_and_giou(offsets: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """`smoothing` is added to the intersection and the union, but not in the enclosing term."""
    shared = _area(torch.minimum(offsets, targets))
    union = _area(offsets) + _area(targets) - shared
    enclosing = _area(torch.maximum(offsets, targets))
    iou = (shared + smoothing) / (union + smoothing).clamp(min=1e-12)
    return iou, iou - (enclosing - union) / enclosing.clamp(min=1e-12)


def _area(offsets: Tensor) -> Tensor:
    return (offsets[:, 0] + offsets[:, 2]) * (offsets[:, 1] + offsets[:, 3])


def iou(positives: Positives) -> Tensor:
    return positives.iou


def centerness(positives: Positives) -> Tensor:
    before, after = positives.targets[:, :2], positives.targets[:, 2:]
    return (torch.minimum(before, after) / torch.maximum(before, after)).prod(1).sqrt()


def uniform(positives: Positives) -> Tensor:
    return torch.ones_like(positives.iou)


# A (P,) value in [0, 1] without a gradient: a weight for a loss, or a quality branch's target.
Measure = Callable[[Positives], Tensor]
