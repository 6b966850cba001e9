"""UAD as a source of corner cases, in a single pass."""

from functools import partial
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY

from uad_d2 import UAD
from uad_d2.modeling.grid import Grid, flatten
from uad_d2.modeling.head import DenseOutputs

from cornercase.store import provenance
from cornercase.method.candidates import Candidates
from cornercase.method.embedding import embed
from cornercase.method.samples import Samples
from .sampler import Sampler
from .sampling import output_size, rescale, with_background


@META_ARCH_REGISTRY.register()
class SamplingUAD(Sampler, UAD):
    """Its samples are the boxes before NMS, each with a Gaussian per side. It trains as UAD."""

    @configurable
    def __init__(self, *, keep_detections: bool = False, **kwargs: Any) -> None:
        """
        Args:
            keep_detections: leave UAD's own detections as the "instances", and give the clusters
                as "clusters".
            kwargs: those of `Sampler` and of `UAD`.
        """
        super().__init__(**kwargs)
        self.keep_detections = keep_detections

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {**super().from_config(cfg), "keep_detections": cfg.MODEL.META_ARCHITECTURE == "UAD"}

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        if self.training:
            return super().forward(batched_inputs)
        history, results = self.history(), []
        for inputs in batched_inputs:
            samples, outputs = self._sample(inputs)
            found = {"instances": self.conclude(samples)}
            if self.keep_detections:
                found = {"clusters": found["instances"], **self.decode(outputs, [inputs])[0]}
            results.append(found | history)
        return results

    def sample(self, inputs: dict[str, Any]) -> Samples:
        return self._sample(inputs)[0]

    @torch.no_grad()
    def _sample(self, inputs: dict[str, Any]) -> tuple[Samples, DenseOutputs]:
        self.require_eval()
        images, network = self.preprocess_image([inputs]), self.dense_network()
        features = network.backbone(images.tensor)
        outputs = network.head([features[name] for name in network.in_features])
        grid, distribution = Grid.of(outputs, self.strides), self.criterion.distribution
        flat = {name: x[0] for name, x in flatten(outputs).items()}
        self.require_finite(*flat.values())
        # A location is one candidate, however many classes it passes under.
        rows = self.decoder.candidates(flat, grid)[0].unique()
        own = {name: x[rows] for name, x in flat.items()}
        boxes = self.decoder.boxes(flat, grid, distribution, rows).cpu()
        probs = with_background(self.decoder.class_scores(own)).cpu()
        std = distribution.fields(own, grid.strides[rows]).get("box_std")

        size, (height, width) = output_size(inputs), images.image_sizes[0]
        boxes = rescale(boxes, (height, width), size)
        scale = boxes.new_tensor([size[1] / width, size[0] / height] * 2)
        valid = (boxes[:, 2:] > boxes[:, :2]).all(1)
        scores, classes = probs[:, :-1].max(1)
        kept = valid & (scores > self.score_thresh)
        samples = Samples(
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
        return samples, outputs

    def provenance(self) -> provenance.Provenance:
        return {
            **super().provenance(),
            "MODEL.UAD.NUM_CLASSES": self.num_classes,
            "MODEL.UAD.SCORE_THRESH_TEST": self.decoder.score_thresh,
            "MODEL.UAD.TOPK_CANDIDATES_TEST": self.decoder.topk_candidates,
            "variance_exponent": getattr(self.criterion.distribution, "variance_exponent", None),
        }
