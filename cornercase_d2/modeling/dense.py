"""What the one-stage detectors share: their samples are one pass's boxes before NMS.

Shape letters:
    P: candidates    K: classes
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from detectron2.structures import ImageList
from torch import Tensor

from cornercase.method.candidates import Candidates
from cornercase.method.samples import Samples

from .embedding import embed
from .sampler import Sampler
from .sampling import output_size, rescale, with_background


class DenseSampler(Sampler):
    """Goes before a `DenseDetector` among a model's bases, and trains as that does."""

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        if self.training:
            return super().forward(batched_inputs)
        history = self.history()
        return [self._predict(inputs) | history for inputs in batched_inputs]

    def _predict(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return self.outputs(self.sample(inputs))

    def _as_samples(
        self,
        inputs: dict[str, Any],
        images: ImageList,
        features: Mapping[str, Tensor],
        boxes: Tensor,
        class_scores: Tensor,
        std: Tensor | None = None,
    ) -> Samples:
        """From (P, K) independent scores, and (P, 4) boxes and deviations in the input's pixels."""
        size, (height, width) = output_size(inputs), images.image_sizes[0]
        boxes = rescale(boxes.cpu(), (height, width), size)
        probs = with_background(class_scores).cpu()
        scale = boxes.new_tensor([size[1] / width, size[0] / height] * 2)
        valid = (boxes[:, 2:] > boxes[:, :2]).all(1)
        scores, classes = probs[:, :-1].max(1)
        kept = valid & (scores > self.score_thresh)
        return Samples(
            boxes=boxes[kept].numpy(),
            probs=probs[kept].numpy(),
            classes=classes[kept].numpy(),
            repetitions=torch.zeros_like(classes[kept]).numpy(),
            num_repetitions=1,
            image_size=size,
            after_nms=False,
            box_std=None if std is None else (std.cpu() * scale)[kept].numpy(),
            candidates=Candidates(boxes[valid].numpy(), probs[valid].numpy()),
            embed=partial(embed, features, images.tensor, (height, width)),
        )
