"""What a detector hands to post-processing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import hadamard

from .boxes import sizes
from .candidates import Candidates

# Eight boxes that have the mean, the variances and the independence of four Gaussians.
_SIGNS = hadamard(8)[:, [1, 2, 4, 7]]


@dataclass(frozen=True)
class Samples:
    """One image's S detections from all repetitions, in the pixels of the original image.

    Attributes:
        boxes: (S, 4), XYXY.
        probs: (S, K + 1), background last.
        classes: (S,), the class under which each sample passed the threshold. One proposal can
            pass under several.
        repetitions: (S,), the repetition that gave each sample, counted from 0.
        num_repetitions: how many ran, including those that found nothing.
        image_size: height and width.
        predict_masks: maps n sample indices to (n, m, m) mask probabilities, each spanning its
            sample's box; None for a model without masks. Masks are made on request because they
            are the costly part, and clustering does not need them.
        after_nms: whether NMS ran, so that a repetition holds about one sample per object.
        box_std: (S, 4), for a detector that gives each side of each box a Gaussian.
        candidates: the boxes of a plain pass, before NMS and the threshold.
        embed: returns the image's embedding.
    """

    boxes: np.ndarray
    probs: np.ndarray
    classes: np.ndarray
    repetitions: np.ndarray
    num_repetitions: int
    image_size: tuple[int, int]
    predict_masks: Callable[[np.ndarray], torch.Tensor] | None = None
    after_nms: bool = True
    box_std: np.ndarray | None = None
    candidates: Candidates | None = None
    embed: Callable[[], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def scores(self) -> np.ndarray:
        """(S,), each sample's probability of its own class."""
        return self.probs[np.arange(len(self)), self.classes]

    @property
    def draws_per_sample(self) -> int:
        return 1 if self.box_std is None else len(_SIGNS)

    def draws(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The boxes and probabilities that some samples add to the criteria.

        A sample with `box_std` adds eight boxes, each side one deviation from its mean. The
        deviation is capped at half the box's size, which keeps them boxes.
        """
        boxes, probs = (x[indices].astype(np.float64) for x in (self.boxes, self.probs))
        if self.box_std is None:
            return boxes, probs
        std = np.minimum(self.box_std[indices], np.tile(sizes(boxes), 2) / 2)
        boxes = boxes[:, None] + _SIGNS * std[:, None]
        return boxes.reshape(-1, 4), np.repeat(probs, len(_SIGNS), axis=0)
