"""The training losses, put together from interchangeable parts.

Shape letters:
    N: images    L: locations of all levels    C: channels
"""

from dataclasses import dataclass, field

import torch
from detectron2.utils import comm
from torch import Tensor
from torch.nn import functional as F

from ..errors import UADError
from .class_losses import ClassLoss, UncertaintyFocalLoss
from .distributions import Dirac, Gaussian
from .positives import Measure, Positives, iou, iou_and_giou


@dataclass
class Criterion:
    """
    Attributes:
        distribution: what the head predicts of each side.
        class_loss: one of the focal losses.
        box_weight: each positive's weight in the GIoU loss, which is divided by their sum.
        quality_target: what a separate quality branch learns; None if there is none.
        iou_smoothing: added to the intersection and the union, in square strides.
    """

    distribution: Dirac = field(default_factory=Gaussian)
    class_loss: ClassLoss = field(default_factory=UncertaintyFocalLoss)
    box_weight: Measure = iou
    quality_target: Measure | None = None
    iou_smoothing: float = 1.0

    def __post_init__(self) -> None:
        if self.class_loss.needs_uncertainty and not self.distribution.has_uncertainty:
            raise UADError(
                "UFL weights by the uncertainty of a Gaussian. "
                "Set MODEL.UAD.DISTRIBUTION to npll or nll, or choose another CLASS_LOSS."
            )
        if self.class_loss.learns_quality and self.quality_target is not None:
            raise UADError(
                "With QFL, VFL or UFL the class score already holds the box's quality, and a "
                "quality branch would count it twice. "
                "Set MODEL.UAD.CLASS_LOSS focal, or QUALITY_BRANCH none."
            )
        if self.iou_smoothing < 0:
            raise UADError("MODEL.UAD.IOU_SMOOTHING can't be negative.")

    def __call__(
        self, outputs: dict[str, Tensor], classes: Tensor, targets: Tensor
    ) -> dict[str, Tensor]:
        """From (N, L, C) outputs, and the assigner's (N, L) classes and (N, L, 4) offsets."""
        classes = classes.flatten()
        rows = (classes >= 0).nonzero()[:, 0]
        # Indexing keeps every output in the graph even with no positives, which DDP needs.
        own = {name: x.flatten(0, 1)[rows] for name, x in outputs.items() if name != "classes"}
        offsets, targets = self.distribution.offsets(own["box"]), targets.flatten(0, 1)[rows]
        overlap, giou = iou_and_giou(offsets, targets, self.iou_smoothing)
        found = Positives(own, offsets, targets, overlap.detach())

        logits = outputs["classes"].flatten(0, 1)
        sums = {
            "loss_cls": self.class_loss(logits, (rows, classes[rows]), found),
            **self.distribution.losses(found),
        }
        if self.quality_target is not None:
            sums["loss_quality"] = F.binary_cross_entropy_with_logits(
                own["quality"][:, 0], self.quality_target(found), reduction="sum"
            )
        weights = self.box_weight(found)
        count, weight = _mean_over_ranks(
            torch.stack([weights.new_tensor(len(rows)), weights.sum()])
        )
        return {
            **{name: total / count.clamp(min=1) for name, total in sums.items()},
            "loss_box": (weights * (1 - giou)).sum() / weight.clamp(min=1e-6),
        }


def _mean_over_ranks(values: Tensor) -> Tensor:
    if comm.get_world_size() > 1:
        torch.distributed.all_reduce(values)
    return values / comm.get_world_size()
