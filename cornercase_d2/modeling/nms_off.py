"""An R-CNN whose samples are the boxes that NMS would have removed."""

from typing import Any

from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import ImageList

from .dropout import ImageDropout
from .pooling import Features
from .rcnn import SamplingRCNN
from .sampling import Detections, Survey, plain_boxes


@META_ARCH_REGISTRY.register()
class NMSOffRCNN(SamplingRCNN):
    """One pass without dropout, NMS or a cap on detections. It trains as the stock model does."""

    after_nms = False

    def detect(
        self, inputs: dict[str, Any], images: ImageList, features: Features, dropout: ImageDropout
    ) -> tuple[list[Detections], Survey]:
        plain = self.survey(inputs, images, features)
        return [plain_boxes(self.roi_heads, plain, self.score_thresh)], plain
