"""What the sampling R-CNNs share: the stock model in training, and samples at inference."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from detectron2.config import configurable
from detectron2.modeling import GeneralizedRCNN
from detectron2.structures import Boxes, ImageList, Instances

from cornercase.errors import require
from cornercase.method.samples import Samples
from cornercase.store.provenance import Provenance
from uad_d2.layout import choose_layout

from .dropout import ImageDropout
from .embedding import embed
from .heads import check_roi_heads, last_predictor
from .pooling import Features
from .sampler import Sampler
from .sampling import Detections, Survey, candidates_of, output_size, rescale, sample_masks, survey


class SamplingRCNN(Sampler, GeneralizedRCNN):
    """An R-CNN that predicts clusters of samples. Subclasses draw the samples."""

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

    def sample(self, inputs: dict[str, Any]) -> Samples:
        return self.sample_features(inputs, *self.extract_features(inputs))

    @torch.no_grad()
    def extract_features(self, inputs: dict[str, Any]) -> tuple[ImageList, Features]:
        self.require_eval()
        # Padding to a batch's size would change the detections, so each image runs alone.
        images = self.preprocess_image([inputs])
        return images, Features(self.backbone(images.tensor))

    @torch.no_grad()
    def sample_features(
        self, inputs: dict[str, Any], images: ImageList, features: Features
    ) -> Samples:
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
        return [self._predict(x) | history for x in batched_inputs]

    def _predict(self, inputs: dict[str, Any]) -> dict[str, Any]:
        if not getattr(self.roi_heads, "keypoint_on", False):
            return self.outputs(self.sample(inputs))
        images, features = self.extract_features(inputs)
        outputs = self.outputs(self.sample_features(inputs, images, features))
        found = outputs["instances"]
        found.pred_keypoints = self._keypoints(found, images.image_sizes[0], features)
        return outputs

    @torch.no_grad()
    def _keypoints(
        self, found: Instances, input_size: tuple[int, int], features: Features
    ) -> torch.Tensor:
        """No criterion uses keypoints, so the stock head runs once, on the clusters' boxes."""
        boxes = Boxes(rescale(found.pred_boxes.tensor, found.image_size, input_size))
        given = Instances(input_size, pred_boxes=boxes, pred_classes=found.pred_classes)
        keypoints = self.roi_heads._forward_keypoint(features, [given])[0].pred_keypoints
        height, width = found.image_size
        return keypoints * keypoints.new_tensor([width / input_size[1], height / input_size[0], 1])

    def provenance(self) -> Provenance:
        return {
            **super().provenance(),
            "MODEL.MASK_ON": self.roi_heads.mask_on,
            "MODEL.ROI_HEADS.NUM_CLASSES": self.num_classes,
        }

    def nms_provenance(self) -> Provenance:
        predictor = last_predictor(self.roi_heads)
        return {
            "MODEL.ROI_HEADS.NMS_THRESH_TEST": predictor.test_nms_thresh,
            "TEST.DETECTIONS_PER_IMAGE": predictor.test_topk_per_image,
        }

    def train(self, mode: bool = True) -> Any:
        heads = [self.roi_heads.mask_head] if self.roi_heads.mask_on else []
        choose_layout(self.backbone, heads, channels_last=not mode)
        return super().train(mode)
