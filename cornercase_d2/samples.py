"""What a detector hands to post-processing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch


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
    """

    boxes: np.ndarray
    probs: np.ndarray
    classes: np.ndarray
    repetitions: np.ndarray
    num_repetitions: int
    image_size: tuple[int, int]
    predict_masks: Callable[[np.ndarray], torch.Tensor] | None = None
    after_nms: bool = True

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def scores(self) -> np.ndarray:
        """(S,), each sample's probability of its own class."""
        return self.probs[np.arange(len(self)), self.classes]
