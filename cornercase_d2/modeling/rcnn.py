"""What the sampling R-CNNs share: the stock model in training, and samples at inference."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import GeneralizedRCNN
from detectron2.structures import ImageList, Instances

from .. import provenance
from ..config import DEFAULTS, with_defaults
from ..decision import DecisionFunction
from ..errors import require
from ..features import object_features
from ..samples import Samples
from ..seen import TrainingImages
from .dropout import ImageDropout
from .heads import Features, check_roi_heads
from .postprocessing import ClusterPostprocessor, Postprocessor, build_postprocessor
from .sampling import Detections, rescale, sample_masks

# The settings that shape the criteria and that the model does not hold itself.
_RECORDED_KEYS = (
    *("INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST", "INPUT.FORMAT"),
    *("MODEL.PIXEL_MEAN", "MODEL.PIXEL_STD"),
    *("MODEL.RPN.PRE_NMS_TOPK_TEST", "MODEL.RPN.POST_NMS_TOPK_TEST", "MODEL.RPN.NMS_THRESH"),
    *("CORNER_CASE.POSTPROCESSOR", "CORNER_CASE.CLUSTERING"),
    *("CORNER_CASE.MIN_SHARE", "CORNER_CASE.MAX_MASKS"),
)


class SamplingRCNN(GeneralizedRCNN):
    """A Mask or Faster R-CNN that predicts clusters of samples. Subclasses draw the samples."""

    after_nms: bool

    @configurable
    def __init__(
        self,
        *,
        score_thresh: float = DEFAULTS["CORNER_CASE"]["SCORE_THRESH"],
        postprocessor: Postprocessor | None = None,
        decision: DecisionFunction | None = None,
        force_decision: bool = False,
        settings: Mapping[str, Any] | None = None,
        trained_on: TrainingImages | None = None,
        **kwargs: Any,
    ) -> None:
        """
        Args:
            score_thresh: the class probability that a sample must exceed.
            postprocessor: maps `Samples` to `Instances`; a `ClusterPostprocessor` if None.
            decision: adds a verdict to each prediction.
            force_decision: use `decision` even if it was fitted for another model or settings.
            settings: more to record in the provenance, such as the input size.
            trained_on: lets the evaluator mark the images that no decision may be fitted on.
            kwargs: those of `GeneralizedRCNN`.
        """
        super().__init__(**kwargs)
        check_roi_heads(self.roi_heads)
        require(
            0 <= score_thresh < 1,
            f"CORNER_CASE.SCORE_THRESH must be in [0, 1), not {score_thresh}.",
        )
        self.score_thresh = score_thresh
        self.postprocessor = postprocessor or ClusterPostprocessor()
        self.decision = decision
        self.force_decision = force_decision
        self.settings = dict(settings or {})
        self.trained_on = trained_on
        self._weights_hash: str | None = None

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        cfg = with_defaults(cfg)
        node = cfg.CORNER_CASE
        earlier = TrainingImages.of_weights(cfg.MODEL.WEIGHTS, {}) or TrainingImages()
        return {
            "score_thresh": node.SCORE_THRESH,
            "postprocessor": build_postprocessor(cfg),
            "decision": DecisionFunction.load(node.DECISION) if node.DECISION else None,
            "force_decision": node.FORCE_DECISION,
            "settings": provenance.from_config(cfg, _RECORDED_KEYS),
            "trained_on": earlier.with_datasets(cfg.DATASETS.TRAIN),
            **super().from_config(cfg),
        }

    def build_dropout(self, image: torch.Tensor) -> ImageDropout:
        raise NotImplementedError

    def detect(
        self, inputs: dict[str, Any], images: ImageList, features: Features, dropout: ImageDropout
    ) -> list[Detections]:
        """Each repetition's detections in one image."""
        raise NotImplementedError

    def propose(self, inputs: dict[str, Any], images: ImageList, features: Features) -> Instances:
        if self.proposal_generator is None:
            return inputs["proposals"].to(self.device)
        return self.proposal_generator(images, features, None)[0][0]

    @torch.no_grad()
    def sample(self, inputs: dict[str, Any]) -> Samples:
        """The samples of one image, given in Detectron2's model input format."""
        require(not self.training, "Call eval() on the model before sampling.")
        # Padding to a batch's size would change the detections, so each image runs alone.
        images = self.preprocess_image([inputs])
        features = self.backbone(images.tensor)
        dropout = self.build_dropout(inputs["image"])
        passes = self.detect(inputs, images, features, dropout)

        found = Detections.cat(passes)
        repetitions = torch.repeat_interleave(torch.tensor([len(one.boxes) for one in passes]))
        height, width = images.image_sizes[0]
        size = (int(inputs.get("height", height)), int(inputs.get("width", width)))
        boxes = rescale(found.boxes, (height, width), size)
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
        made_by = self.provenance()
        if self.decision is not None and not self.force_decision:
            provenance.require_match(self.decision.provenance, made_by, provenance.FORCE_KEY)
            # The model does not know its class names. The evaluator does, and checks these.
            made_by = {**self.decision.provenance, **made_by}
        history: dict[str, Any] = {"provenance": made_by, "trained_on": self.trained_on}
        if self.decision is not None:
            history["fitted_on"] = self.decision.images
        return [{"instances": self._predict(one), **history} for one in batched_inputs]

    def _predict(self, inputs: dict[str, Any]) -> Instances:
        instances = self.postprocessor(self.sample(inputs))
        if self.decision is not None:
            verdicts, probs = self.decision.predict(object_features(instances))
            instances.pred_categories = torch.from_numpy(verdicts)
            instances.category_probs = torch.from_numpy(probs).float()
        return instances.to(self.device)

    def provenance(self) -> provenance.Provenance:
        if self._weights_hash is None:
            self._weights_hash = provenance.hash_weights(self)
        return {
            provenance.WEIGHTS: self._weights_hash,
            "MODEL.META_ARCHITECTURE": type(self).__name__,
            "MODEL.MASK_ON": self.roi_heads.mask_on,
            "MODEL.ROI_HEADS.NUM_CLASSES": self.roi_heads.num_classes,
            "CORNER_CASE.SCORE_THRESH": self.score_thresh,
            **self.settings,
        }

    # Hashing takes as long as a forward pass, so it is redone only where weights can change.
    def train(self, mode: bool = True) -> SamplingRCNN:
        self._weights_hash = None
        return super().train(mode)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._weights_hash = None
        super()._load_from_state_dict(*args, **kwargs)
