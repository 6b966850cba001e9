"""What the sampling R-CNNs share: the stock model in training, and samples at inference."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from detectron2.config import configurable
from detectron2.modeling import GeneralizedRCNN
from detectron2.structures import ImageList, Instances

from uad_d2.layout import choose_layout

from cornercase.method.embedding import embed
from cornercase.errors import require
from cornercase.store.provenance import Provenance
from cornercase.method.samples import Samples
from .dropout import ImageDropout
from .heads import check_roi_heads
from .pooling import Features
from .sampler import Sampler
from .sampling import Detections, Survey, candidates_of, output_size, rescale, sample_masks, survey


class SamplingRCNN(Sampler, GeneralizedRCNN):
    """A Mask or Faster R-CNN that predicts clusters of samples. Subclasses draw the samples."""

    after_nms: bool
    roi_heads: Any
    recorded_keys = (
        *Sampler.recorded_keys,
        *("MODEL.RPN.PRE_NMS_TOPK_TEST", "MODEL.RPN.POST_NMS_TOPK_TEST", "MODEL.RPN.NMS_THRESH"),
        *("CORNER_CASE.MIN_SHARE", "CORNER_CASE.MAX_MASKS"),
    )

    @configurable
    def __init__(self, **kwargs: Any) -> None:
        """Takes the arguments of `Sampler` and of `GeneralizedRCNN`."""
        super().__init__(**kwargs)
        check_roi_heads(self.roi_heads)

    def build_dropout(self, image: torch.Tensor) -> ImageDropout:
        return ImageDropout(0, 0, image)

    def detect(
        self, inputs: dict[str, Any], images: ImageList, features: Features, dropout: ImageDropout
    ) -> tuple[list[Detections], Survey]:
        """Each repetition's detections in one image, and a pass without dropout."""
        raise NotImplementedError

    def survey(self, inputs: dict[str, Any], images: ImageList, features: Features) -> Survey:
        if self.proposal_generator is None:
            return survey(self.roi_heads, features, inputs["proposals"].to(self.device))
        proposals = self.proposal_generator(images, features, None)[0][0]
        return survey(self.roi_heads, features, proposals)

    @torch.no_grad()
    def sample(self, inputs: dict[str, Any]) -> Samples:
        self.require_eval()
        # Padding to a batch's size would change the detections, so each image runs alone.
        images = self.preprocess_image([inputs])
        features = Features(self.backbone(images.tensor))
        dropout = self.build_dropout(inputs["image"])
        passes, plain = self.detect(inputs, images, features, dropout)
        self.require_finite(min(features.values(), key=torch.numel), plain.probs)

        found = Detections.cat(passes)
        repetitions = torch.repeat_interleave(torch.tensor([len(one.boxes) for one in passes]))
        size = output_size(inputs)
        boxes = rescale(found.boxes, images.image_sizes[0], size)
        kept = (boxes[:, 2:] > boxes[:, :2]).all(1)
        found = found.select(kept)
        predict_masks = partial(sample_masks, self.roi_heads, features, found, dropout)
        return Samples(
            boxes=boxes[kept].numpy(),
            probs=found.probs.numpy(),
            classes=found.classes.numpy(),
            repetitions=repetitions[kept].numpy(),
            num_repetitions=len(passes),
            image_size=size,
            predict_masks=predict_masks if self.roi_heads.mask_on else None,
            after_nms=self.after_nms,
            candidates=candidates_of(self.roi_heads, plain, size),
            embed=partial(embed, features, images.tensor, images.image_sizes[0]),
        )

    def inference(
        self,
        batched_inputs: list[dict[str, Any]],
        detected_instances: list[Instances] | None = None,
        do_postprocess: bool = True,
    ) -> list[dict[str, Any]]:
        """Per image, the "instances" and, for the evaluator, what made them."""
        require(
            detected_instances is None and do_postprocess,
            f"{type(self).__name__} can't take given boxes or skip post-processing. "
            "Call sample() for its raw samples.",
        )
        history = self.history()
        return [{"instances": self.conclude(self.sample(x)), **history} for x in batched_inputs]

    def provenance(self) -> Provenance:
        return {
            **super().provenance(),
            "MODEL.MASK_ON": self.roi_heads.mask_on,
            "MODEL.ROI_HEADS.NUM_CLASSES": self.num_classes,
        }

    def nms_provenance(self) -> Provenance:
        predictor = self.roi_heads.box_predictor
        return {
            "MODEL.ROI_HEADS.NMS_THRESH_TEST": predictor.test_nms_thresh,
            "TEST.DETECTIONS_PER_IMAGE": predictor.test_topk_per_image,
        }

    def train(self, mode: bool = True) -> Any:
        heads = [self.roi_heads.mask_head] if self.roi_heads.mask_on else []
        choose_layout(self.backbone, heads, channels_last=not mode)
        return super().train(mode)
