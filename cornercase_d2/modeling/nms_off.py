"""Mask or Faster R-CNN whose samples are the boxes that NMS would have removed."""

from typing import Any

import torch
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import ImageList

from .dropout import ImageDropout
from .heads import Features
from .rcnn import SamplingRCNN
from .sampling import Detections, sample_boxes


@META_ARCH_REGISTRY.register()
class NMSOffRCNN(SamplingRCNN):
    """One pass without dropout, NMS or a cap on detections. It trains as the stock model does."""

    after_nms = False

    def build_dropout(self, image: torch.Tensor) -> ImageDropout:
        return ImageDropout(0, 0, image, self.device)

    def detect(
        self, inputs: dict[str, Any], images: ImageList, features: Features, dropout: ImageDropout
    ) -> list[Detections]:
        proposals = self.propose(inputs, images, features)
        return list(
            sample_boxes(self.roi_heads, features, proposals, dropout, 1, self.score_thresh)
        )
