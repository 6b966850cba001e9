"""UAD as a source of corner cases, in a single pass."""

from typing import Any

import torch
from detectron2.config import configurable
from detectron2.modeling import META_ARCH_REGISTRY

from cornercase.method.samples import Samples
from cornercase.store import provenance
from uad_d2 import UAD
from uad_d2.modeling.grid import Grid, flatten
from uad_d2.modeling.head import DenseOutputs

from .dense import DenseSampler


@META_ARCH_REGISTRY.register()
class SamplingUAD(DenseSampler, UAD):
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

    def _predict(self, inputs: dict[str, Any]) -> dict[str, Any]:
        if not self.keep_detections:
            return super()._predict(inputs)
        samples, outputs = self._sample(inputs)
        own = self.outputs(samples)
        return {**own, "clusters": own["instances"], **self.decode(outputs, [inputs])[0]}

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
        boxes = self.decoder.boxes(flat, grid, distribution, rows)
        scores = self.decoder.class_scores(own)
        std = distribution.fields(own, grid.strides[rows]).get("box_std")
        return self._as_samples(inputs, images, features, boxes, scores, std), outputs

    def provenance(self) -> provenance.Provenance:
        return {
            **super().provenance(),
            "MODEL.UAD.NUM_CLASSES": self.num_classes,
            "MODEL.UAD.SCORE_THRESH_TEST": self.decoder.score_thresh,
            "MODEL.UAD.TOPK_CANDIDATES_TEST": self.decoder.topk_candidates,
            "variance_exponent": getattr(self.criterion.distribution, "variance_exponent", None),
        }
