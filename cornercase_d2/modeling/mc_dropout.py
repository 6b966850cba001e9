"""Mask or Faster R-CNN whose heads run many times with dropout."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import ImageList

from .. import provenance
from ..config import DEFAULTS, with_defaults
from ..errors import require
from .dropout import ImageDropout, drop_input_in_training, drop_output_in_training
from .heads import (
    Features,
    box_chain,
    check_box_head_takes_dropout,
    check_rpn_takes_dropout,
    mask_chain,
)
from .rcnn import SamplingRCNN
from .sampling import Detections, sample_boxes, sample_proposals, suppress

_DEFAULTS = DEFAULTS["MODEL"]["MC_DROPOUT"]
MAX_REPETITIONS = 10_000


@META_ARCH_REGISTRY.register()
class MCDropoutRCNN(SamplingRCNN):
    """Each repetition is the stock model's prediction under another dropout mask."""

    after_nms = True

    @configurable
    def __init__(
        self,
        *,
        rate: float = _DEFAULTS["RATE"],
        num_samples: int = _DEFAULTS["NUM_SAMPLES"],
        seed: int = _DEFAULTS["SEED"],
        rpn_dropout: bool = _DEFAULTS["RPN"],
        **kwargs: Any,
    ) -> None:
        """
        Args:
            rate: the share of activations to drop, in training and at inference.
            num_samples: the number of repetitions.
            seed: with an image's pixels, fixes its dropout masks at inference.
            rpn_dropout: drop in the RPN too, so that each repetition has its own proposals.
            kwargs: those of `SamplingRCNN`.
        """
        super().__init__(**kwargs)
        require(0 <= rate < 1, f"MODEL.MC_DROPOUT.RATE must be in [0, 1), not {rate}.")
        require(
            1 <= num_samples <= MAX_REPETITIONS,
            f"MODEL.MC_DROPOUT.NUM_SAMPLES must be 1 to {MAX_REPETITIONS}, not {num_samples}.",
        )
        self.rate = rate
        self.num_samples = num_samples
        self.seed = seed
        self.rpn_dropout = rpn_dropout
        self._add_training_dropout()

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        node = with_defaults(cfg).MODEL.MC_DROPOUT
        return {
            **super().from_config(cfg),
            "rate": node.RATE,
            "num_samples": node.NUM_SAMPLES,
            "seed": node.SEED,
            "rpn_dropout": node.RPN,
        }

    def _add_training_dropout(self) -> None:
        check_box_head_takes_dropout(self.roi_heads)
        sites = list(box_chain(self.roi_heads).dropout_sites)
        if self.roi_heads.mask_on:
            sites += mask_chain(self.roi_heads).dropout_sites
        for site in sites:
            drop_input_in_training(site, self.rate)
        if self.rpn_dropout:
            check_rpn_takes_dropout(self.proposal_generator)
            drop_output_in_training(self.proposal_generator.rpn_head.conv, self.rate)

    def build_dropout(self, image: torch.Tensor) -> ImageDropout:
        return ImageDropout(self.rate, self.seed, image, self.device)

    def detect(
        self, inputs: dict[str, Any], images: ImageList, features: Features, dropout: ImageDropout
    ) -> list[Detections]:
        if self.rpn_dropout:
            rpn, repeats = self.proposal_generator, 1
            proposal_sets = sample_proposals(rpn, images, features, dropout, self.num_samples)
        else:
            repeats = self.num_samples
            proposal_sets = iter([self.propose(inputs, images, features)])
        heads, predictor = self.roi_heads, self.roi_heads.box_predictor
        return [
            suppress(found, predictor.test_nms_thresh, predictor.test_topk_per_image)
            for one in proposal_sets
            for found in sample_boxes(heads, features, one, dropout, repeats, self.score_thresh)
        ]

    def provenance(self) -> provenance.Provenance:
        predictor = self.roi_heads.box_predictor
        return {
            **super().provenance(),
            "MODEL.MC_DROPOUT.RATE": self.rate,
            "MODEL.MC_DROPOUT.NUM_SAMPLES": self.num_samples,
            "MODEL.MC_DROPOUT.RPN": self.rpn_dropout,
            provenance.SEED: self.seed,
            "MODEL.ROI_HEADS.NMS_THRESH_TEST": predictor.test_nms_thresh,
            "TEST.DETECTIONS_PER_IMAGE": predictor.test_topk_per_image,
        }
