"""The focal losses of the paper's Table 1, and the original one.

Each is a binary cross-entropy. They differ in a positive's target and in the weights.

Shape letters:
    M: locations of all images    K: classes    P: positive locations
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import UADError
from .positives import Positives


@dataclass
class ClassLoss:
    alpha: float = 0.25
    gamma: float = 2.0

    # Whether the class score learns the box's quality too.
    learns_quality = True
    needs_uncertainty = False

    def __post_init__(self) -> None:
        if not 0 < self.alpha <= 1 or self.gamma < 0:
            raise UADError("MODEL.UAD.ALPHA must be in (0, 1], and GAMMA can't be negative.")

    def __call__(self, logits: Tensor, index: tuple[Tensor, Tensor], found: Positives) -> Tensor:
        """The sum over (M, K) logits; `index` holds the positives' rows and classes."""
        # log p is used so that a gamma below 1 has a finite gradient where p underflows.
        losses = (
            self.negative_weight * (self.gamma * F.logsigmoid(logits)).exp() * F.softplus(logits)
        )
        own = logits[index]
        targets = found.iou if self.learns_quality else torch.ones_like(own)
        entropies = F.binary_cross_entropy_with_logits(own, targets, reduction="none")
        return losses.index_put(index, self.positive_weight(own.sigmoid(), found) * entropies).sum()

    @property
    def negative_weight(self) -> float:
        return self.alpha

    def positive_weight(self, probs: Tensor, found: Positives) -> Tensor:
        """(P,), from the probability of each positive's own class."""
        raise NotImplementedError

    def _focus(self, errors: Tensor) -> Tensor:
        return errors.abs().clamp(min=1e-12) ** self.gamma


class FocalLoss(ClassLoss):
    learns_quality = False

    @property
    def negative_weight(self) -> float:
        return 1 - self.alpha

    def positive_weight(self, probs: Tensor, found: Positives) -> Tensor:
        return self.alpha * self._focus(1 - probs)


class QualityFocalLoss(ClassLoss):
    @property
    def negative_weight(self) -> float:
        return 1.0

    def positive_weight(self, probs: Tensor, found: Positives) -> Tensor:
        return self._focus(found.iou - probs)


class VarifocalLoss(ClassLoss):
    def positive_weight(self, probs: Tensor, found: Positives) -> Tensor:
        return found.iou


class UncertaintyFocalLoss(ClassLoss):
    needs_uncertainty = True

    def positive_weight(self, probs: Tensor, found: Positives) -> Tensor:
        return 1 - found.outputs["uncertainty"].detach().sigmoid().mean(1)
