"""MC-Dropout as the paper describes it, and as public tools do it at best, on the stock model."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.modeling import GeneralizedRCNN
from detectron2.structures import Instances
from torch.nn import functional as F

from cornercase.method.clustering import bgm
from cornercase_d2 import Samples
from cornercase_d2.modeling.heads import box_chain, mask_chain

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import literal

Inputs = dict[str, Any]


@contextmanager
def _dropping(model: GeneralizedRCNN, rate: float) -> Iterator[None]:
    heads = model.roi_heads
    sites = [*box_chain(heads).dropout_sites, *mask_chain(heads).dropout_sites]
    hooks = [x.register_forward_pre_hook(lambda _, given: F.dropout(given[0], rate)) for x in sites]
    yield
    for hook in hooks:
        hook.remove()


def _trunk(model: GeneralizedRCNN, inputs: Inputs) -> tuple[Any, ...]:
    """All that comes before the box head."""
    images, heads = model.preprocess_image([inputs]), model.roi_heads
    features = model.backbone(images.tensor)
    proposals = model.proposal_generator(images, features, None)[0]
    levels = [features[name] for name in heads.box_in_features]
    return images, features, proposals, heads.box_pooler(levels, [proposals[0].proposal_boxes])


def _heads(model: GeneralizedRCNN, inputs: Inputs, trunk: tuple[Any, ...]) -> Instances:
    """The stock heads' detections with full-size masks, each with its whole softmax."""
    images, features, proposals, pooled = trunk
    heads, predictor = model.roi_heads, model.roi_heads.box_predictor
    outputs = predictor(heads.box_head(pooled))
    [found], [rows] = predictor.inference(outputs, proposals)
    found.probs = outputs[0].softmax(1)[rows]
    found = heads.forward_with_given_boxes(features, [found])
    return model._postprocess(found, [inputs], images.image_sizes)[0]["instances"].to("cpu")


def repetitions(
    model: GeneralizedRCNN, inputs: Inputs, count: int, share_trunk: bool, rate: float = 0.2
) -> list[Instances]:
    with torch.no_grad(), _dropping(model, rate):
        trunk = _trunk(model, inputs) if share_trunk else None
        return [_heads(model, inputs, trunk or _trunk(model, inputs)) for _ in range(count)]


def literal_criteria(passes: list[Instances]) -> list[np.ndarray]:
    """The Bayesian mixture, and then the equations one sample at a time."""
    boxes = np.concatenate([x.pred_boxes.tensor.numpy() for x in passes])
    probs, classes = (
        np.concatenate([x.get(k).numpy() for x in passes]) for k in ("probs", "pred_classes")
    )
    masks = [mask for one in passes for mask in one.pred_masks.numpy()]
    samples = Samples(boxes, probs, classes, 0 * classes, len(passes), passes[0].image_size)
    return [
        literal.criteria(boxes[members], probs[members], np.stack([masks[n] for n in members]))
        for members in bgm(samples)
    ]
