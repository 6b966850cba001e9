"""Run an R-CNN's heads many times on one image's features.

Shape letters:
    P: proposals    R: repetitions    K: classes    S: samples    m: the side of a mask
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.layers import batched_nms
from detectron2.modeling.proposal_generator import RPN
from detectron2.modeling.roi_heads import FastRCNNOutputLayers, ROIHeads
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor

from cornercase.method.candidates import Candidates

from .dropout import ImageDropout
from .heads import box_chain, box_chains, last_predictor, mask_chain, pool_for_boxes, pool_for_masks
from .pooling import Features

# These bound the memory of a batch, whatever the number of repetitions. They also fix the order
# in which random numbers are drawn, so changing one changes the samples of a given seed.
_BOX_BATCH_ELEMENTS = 2**20
_MASK_BATCH_SIZE = 32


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


class Scored(NamedTuple):
    """N boxes after the last stage's box head, on the model's device. They await regression."""

    anchors: Tensor  # (N, 4), the boxes that the last stage was given
    hidden: Tensor  # (N, C), the last predictor's input
    probs: Tensor  # (N, K + 1), the mean over the stages


class Survey(NamedTuple):
    """One pass of the box heads without dropout, on the model's device."""

    proposals: Instances
    shared: Tensor  # (P, ...), the input of the first dropout
    scored: Scored

    @property
    def probs(self) -> Tensor:
        return self.scored.probs


def survey(heads: ROIHeads, features: Features, proposals: Instances) -> Survey:
    shared = box_chain(heads).run_shared(pool_for_boxes(heads, features, proposals.proposal_boxes))
    return Survey(proposals, shared, _run_stages(heads, features, proposals, shared, lambda x: x))


def _run_stages(
    heads: ROIHeads,
    features: Features,
    proposals: Instances,
    shared: Tensor,
    dropout: Callable[[Tensor], Tensor],
    num_repetitions: int = 1,
) -> Scored:
    """R * P rows. In a cascade, each repetition refines its own boxes from stage to stage."""
    chains, anchors = box_chains(heads), proposals.proposal_boxes.tensor.repeat(num_repetitions, 1)
    hidden = chains[0].run_random(torch.cat([shared] * num_repetitions), dropout).flatten(1)
    probs = _class_probs(chains[0].predictor, hidden)
    for earlier, chain in pairwise(chains):
        # A cascade regresses one box for all classes.
        classes = hidden.new_zeros(len(hidden), dtype=torch.int64)
        anchors = _clip(regress(earlier.predictor, hidden, classes, anchors), proposals.image_size)
        # Pooling would turn NaN into an index. Such boxes are dropped after the last stage.
        pooled = pool_for_boxes(heads, features, Boxes(anchors.nan_to_num()))
        hidden = chain.run_random(chain.run_shared(pooled), dropout).flatten(1)
        probs += _class_probs(chain.predictor, hidden)
    return Scored(anchors, hidden, probs.div_(len(chains)))


def plain_boxes(heads: ROIHeads, plain: Survey, score_thresh: float) -> Detections:
    """The boxes above the threshold without dropout, before NMS."""
    return _decode(heads, plain.scored, plain.proposals.image_size, score_thresh)[0]


def sample_boxes(
    heads: ROIHeads,
    features: Features,
    plain: Survey,
    dropout: ImageDropout,
    num_repetitions: int,
    score_thresh: float,
    min_plain_score: float,
) -> Iterator[Detections]:
    """Yield each repetition's boxes above the threshold, before NMS.

    Only the proposals that score at least `min_plain_score` without dropout are repeated.
    """
    hopeful = (plain.probs[:, :-1].amax(1) >= min_plain_score).nonzero()[:, 0]
    shared, proposals = plain.shared[hopeful], plain.proposals[hopeful]
    step = max(_BOX_BATCH_ELEMENTS // max(shared.numel(), 1), 1)
    for start in range(0, num_repetitions, step):
        count = min(step, num_repetitions - start)
        scored = _run_stages(heads, features, proposals, shared, dropout, count)
        found, rows = _decode(heads, scored, proposals.image_size, score_thresh)
        counts = torch.bincount(rows // max(len(proposals), 1), minlength=count).tolist()
        yield from map(Detections, *(field.split(counts) for field in found))


def _decode(
    heads: ROIHeads, scored: Scored, image_size: tuple[int, int], score_thresh: float
) -> tuple[Detections, Tensor]:
    """The detections above the threshold, and the row that each came from."""
    rows, classes = (scored.probs[:, :-1] > score_thresh).nonzero(as_tuple=True)
    # Few rows pass the threshold, so only those are regressed.
    boxes = regress(last_predictor(heads), scored.hidden[rows], classes, scored.anchors[rows])
    found = Detections(boxes.cpu(), scored.probs[rows].cpu(), classes.cpu())
    finite = found.boxes.isfinite().all(1) & found.probs.isfinite().all(1)
    found = found.select(finite)
    return found._replace(boxes=_clip(found.boxes, image_size)), rows.cpu()[finite]


def regress(
    predictor: FastRCNNOutputLayers, hidden: Tensor, classes: Tensor, anchors: Tensor
) -> Tensor:
    """(S, 4) boxes, each for its own class."""
    deltas = predictor.bbox_pred(hidden).unflatten(1, (-1, 4))
    deltas = deltas[torch.arange(len(hidden), device=hidden.device), classes % deltas.shape[1]]
    return predictor.box2box_transform.apply_deltas(deltas, anchors)


def _class_probs(predictor: FastRCNNOutputLayers, hidden: Tensor) -> Tensor:
    logits = predictor.cls_score(hidden).float()
    if not getattr(predictor, "use_sigmoid_ce", False):
        return logits.softmax(1)
    return with_background(logits[:, :-1].sigmoid())


def with_background(foreground: Tensor) -> Tensor:
    """(S, K + 1) from independent (S, K) scores."""
    return torch.cat([foreground, 1 - foreground.amax(1, keepdim=True)], dim=1)


def _clip(boxes: Tensor, image_size: tuple[int, int]) -> Tensor:
    height, width = image_size
    return boxes.clamp(min=0).minimum(boxes.new_tensor([width, height, width, height]))


def rescale(boxes: Tensor, size: tuple[int, int], new_size: tuple[int, int]) -> Tensor:
    scale = boxes.new_tensor([new_size[1] / size[1], new_size[0] / size[0]] * 2)
    return _clip(boxes * scale, new_size)


def output_size(inputs: dict[str, Any]) -> tuple[int, int]:
    height, width = inputs["image"].shape[-2:]
    return int(inputs.get("height", height)), int(inputs.get("width", width))


def candidates_of(heads: ROIHeads, plain: Survey, size: tuple[int, int]) -> Candidates:
    """Each proposal's box for its best class, scaled to `size`."""
    proposals, own_size = plain.proposals.proposal_boxes.tensor, plain.proposals.image_size
    anchors, hidden, probs = plain.scored
    boxes = regress(last_predictor(heads), hidden, probs[:, :-1].argmax(1), anchors)
    parts = [rescale(boxes, own_size, size), probs, rescale(proposals, own_size, size)]
    if plain.proposals.has("objectness_logits"):
        parts.append(plain.proposals.objectness_logits)
    return Candidates(*(part.float().nan_to_num().cpu().numpy() for part in parts))


def suppress(found: Detections, heads: ROIHeads) -> Detections:
    """The stock model's class-wise NMS, and its cap on detections (none if negative)."""
    predictor = last_predictor(heads)
    nms_thresh, limit = predictor.test_nms_thresh, predictor.test_topk_per_image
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
    if not len(indices):
        # torch 1 can't convolve an empty batch with its channels last.
        return weight.new_zeros((0, 1, 1))
    chosen = found.select(torch.as_tensor(indices, dtype=torch.int64))
    # A class-agnostic head has one output channel.
    channels = (chosen.classes % len(weight)).to(weight.device).split(_MASK_BATCH_SIZE)
    batches = chosen.boxes.to(weight.device).split(_MASK_BATCH_SIZE)
    masks = []
    for boxes, channel in zip(batches, channels, strict=True):
        pooled = pool_for_masks(heads, features, Boxes(boxes))
        shared = chain.run_shared(pooled.contiguous(memory_format=torch.channels_last))
        hidden = chain.run_random(shared, dropout)
        # Of the predictor's K masks, only that of the sample's own class is computed.
        logits = torch.baddbmm(bias[channel, None, None], weight[channel, None], hidden.flatten(2))
        masks.append(logits.float().sigmoid().view(len(boxes), *hidden.shape[2:]))
    return torch.cat(masks)
