"""Run an R-CNN's heads many times on one image's features.

Shape letters:
    P: proposals    R: repetitions    K: classes    S: samples    m: the side of a mask
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from detectron2.layers import batched_nms
from detectron2.modeling.proposal_generator import RPN
from detectron2.modeling.roi_heads import FastRCNNOutputLayers, ROIHeads
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor

from .dropout import ImageDropout
from .heads import Features, box_chain, mask_chain, pool_for_boxes, pool_for_masks

# These bound the memory of a batch, whatever the number of repetitions. They also fix the order
# in which random numbers are drawn, so changing one changes the samples of a given seed.
_BOX_BATCH_ELEMENTS = 2**22
_MASK_BATCH_SIZE = 64


class Detections(NamedTuple):
    """One repetition's detections, on the CPU and in the pixels of the network's input."""

    boxes: Tensor  # (S, 4)
    probs: Tensor  # (S, K + 1)
    classes: Tensor  # (S,)

    def select(self, index: Tensor) -> Detections:
        return Detections(*(field[index] for field in self))

    @staticmethod
    def cat(parts: Sequence[Detections]) -> Detections:
        return Detections(*(torch.cat(fields) for fields in zip(*parts, strict=True)))


def sample_boxes(
    heads: ROIHeads,
    features: Features,
    proposals: Instances,
    dropout: ImageDropout,
    num_repetitions: int,
    score_thresh: float,
) -> Iterator[Detections]:
    """Yield each repetition's boxes above the threshold, before NMS."""
    chain = box_chain(heads)
    shared = chain.run_shared(pool_for_boxes(heads, features, proposals.proposal_boxes))
    step = max(_BOX_BATCH_ELEMENTS // max(shared.numel(), 1), 1)
    for start in range(0, num_repetitions, step):
        count = min(step, num_repetitions - start)
        hidden = chain.run_random(torch.cat([shared] * count), dropout).flatten(1)
        found, rows = _decode(heads.box_predictor, hidden, proposals, score_thresh)
        counts = torch.bincount(rows // max(len(proposals), 1), minlength=count).tolist()
        yield from map(Detections, *(field.split(counts) for field in found))


def _decode(
    predictor: FastRCNNOutputLayers, hidden: Tensor, proposals: Instances, score_thresh: float
) -> tuple[Detections, Tensor]:
    """The detections in (R * P, C) hidden vectors, and the row that each came from."""
    probs = _class_probs(predictor, predictor.cls_score(hidden).float())
    rows, classes = (probs[:, :-1] > score_thresh).nonzero(as_tuple=True)
    # Few rows pass the threshold, so only those are regressed.
    deltas = predictor.bbox_pred(hidden[rows]).unflatten(1, (-1, 4))
    deltas = deltas[torch.arange(len(rows), device=rows.device), classes % deltas.shape[1]]
    anchors = proposals.proposal_boxes.tensor[rows % max(len(proposals), 1)]
    boxes = predictor.box2box_transform.apply_deltas(deltas, anchors)
    found = Detections(boxes.cpu(), probs[rows].cpu(), classes.cpu())
    finite = found.boxes.isfinite().all(1) & found.probs.isfinite().all(1)
    found = found.select(finite)
    return found._replace(boxes=_clip(found.boxes, proposals.image_size)), rows.cpu()[finite]


def _class_probs(predictor: FastRCNNOutputLayers, logits: Tensor) -> Tensor:
    if not getattr(predictor, "use_sigmoid_ce", False):
        return logits.softmax(1)
    foreground = logits[:, :-1].sigmoid()
    return torch.cat([foreground, 1 - foreground.amax(1, keepdim=True)], dim=1)


def _clip(boxes: Tensor, image_size: tuple[int, int]) -> Tensor:
    height, width = image_size
    return boxes.clamp(min=0).minimum(boxes.new_tensor([width, height, width, height]))


def rescale(boxes: Tensor, size: tuple[int, int], new_size: tuple[int, int]) -> Tensor:
    scale = boxes.new_tensor([new_size[1] / size[1], new_size[0] / size[0]] * 2)
    return _clip(boxes * scale, new_size)


def suppress(found: Detections, nms_thresh: float, limit: int) -> Detections:
    """The stock model's class-wise NMS, and its cap on detections (none if negative)."""
    scores = found.probs.gather(1, found.classes[:, None])[:, 0]
    keep = batched_nms(found.boxes, scores, found.classes, nms_thresh)
    return found.select(keep if limit < 0 else keep[:limit])


def sample_proposals(
    rpn: RPN,
    images: ImageList,
    features: Features,
    dropout: ImageDropout,
    num_repetitions: int,
) -> Iterator[Instances]:
    """Yield each repetition's proposals, with dropout after the RPN's hidden layer."""
    head = rpn.rpn_head
    levels = [features[name] for name in rpn.in_features]
    anchors = rpn.anchor_generator(levels)
    shared = [head.conv(level) for level in levels]
    for _ in range(num_repetitions):
        hidden = [dropout(level) for level in shared]
        # Anchors are ordered by row, column and then shape.
        logits = [head.objectness_logits(x).movedim(1, -1).reshape(1, -1) for x in hidden]
        deltas = [head.anchor_deltas(x).movedim(1, -1).reshape(1, -1, 4) for x in hidden]
        yield rpn.predict_proposals(anchors, logits, deltas, images.image_sizes)[0]


@torch.no_grad()
def sample_masks(
    heads: ROIHeads,
    features: Features,
    found: Detections,
    dropout: ImageDropout,
    indices: np.ndarray,
) -> Tensor:
    """(S, m, m) mask probabilities for the detections at `indices`."""
    chain = mask_chain(heads)
    predictor = heads.mask_head.predictor
    weight, bias = predictor.weight.flatten(1), predictor.bias
    chosen = found.select(torch.as_tensor(indices, dtype=torch.int64))
    # A class-agnostic head has one output channel.
    channels = (chosen.classes % len(weight)).to(weight.device).split(_MASK_BATCH_SIZE)
    batches = chosen.boxes.to(weight.device).split(_MASK_BATCH_SIZE)
    masks = []
    for boxes, channel in zip(batches, channels, strict=True):
        shared = chain.run_shared(pool_for_masks(heads, features, Boxes(boxes)))
        hidden = chain.run_random(shared, dropout)
        # Of the predictor's K masks, only that of the sample's own class is computed.
        logits = torch.baddbmm(bias[channel, None, None], weight[channel, None], hidden.flatten(2))
        masks.append(logits.float().sigmoid().view(len(boxes), *hidden.shape[2:]))
    return torch.cat(masks)
