"""The stock R-CNN heads as chains of layers: which can be sampled, and where dropout sits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from detectron2.modeling.proposal_generator import RPN, StandardRPNHead
from detectron2.modeling.roi_heads import (
    FastRCNNConvFCHead,
    FastRCNNOutputLayers,
    MaskRCNNConvUpsampleHead,
    Res5ROIHeads,
    ROIHeads,
    StandardROIHeads,
)
from detectron2.structures import Boxes
from torch import Tensor, nn

from cornercase.errors import InputError, require
from .pooling import Features

# Sampling stands in for these methods, so a subclass that overrides one would be run wrongly.
_REPLACED_METHODS = (
    "forward",
    "forward_with_given_boxes",
    "_forward_box",
    "_forward_mask",
    "_shared_roi_transform",
    "layers",
    "inference",
    "predict_boxes",
    "predict_probs",
)


@dataclass(frozen=True)
class Chain:
    """A head's layers in order, the predictor last, and those whose input is dropped out."""

    layers: Sequence[nn.Module]
    dropout_sites: Sequence[nn.Module]

    @property
    def _first_site(self) -> int:
        return self.layers.index(self.dropout_sites[0])

    def run_shared(self, x: Tensor) -> Tensor:
        """The layers before the first dropout, which are the same in all repetitions."""
        for layer in self.layers[: self._first_site]:
            x = layer(x)
        return x

    def run_random(self, x: Tensor, dropout: Callable[[Tensor], Tensor]) -> Tensor:
        """From the first dropout to the predictor's input."""
        for layer in self.layers[self._first_site : -1]:
            x = layer(dropout(x) if layer in self.dropout_sites else x)
        return dropout(x)


def box_chain(heads: ROIHeads) -> Chain:
    predictor = heads.box_predictor
    if isinstance(heads, Res5ROIHeads):
        return Chain([predictor], [predictor])
    if not _is_stock(heads.box_head, FastRCNNConvFCHead):
        # Only NMS-off gets here, and it needs no view into the head.
        return Chain([heads.box_head, predictor], [predictor])
    layers = [*heads.box_head, predictor]
    # A convolution holds its own ReLU, whereas a linear layer is followed by one.
    hidden = (nn.Conv2d, nn.ReLU)
    return Chain(layers, [b for a, b in pairwise(layers) if isinstance(a, hidden)])


def mask_chain(heads: ROIHeads) -> Chain:
    head = heads.mask_head
    return Chain(list(head), [head.deconv, head.predictor])


def pool_for_boxes(heads: ROIHeads, features: Features, boxes: Boxes) -> Tensor:
    if isinstance(heads, Res5ROIHeads):
        return _res5(heads, features, boxes).mean(dim=[2, 3])
    return features.pool(heads.box_pooler, heads.box_in_features, boxes)


def pool_for_masks(heads: ROIHeads, features: Features, boxes: Boxes) -> Tensor:
    if isinstance(heads, Res5ROIHeads):
        return _res5(heads, features, boxes)
    return features.pool(heads.mask_pooler, heads.mask_in_features, boxes)


def _res5(heads: ROIHeads, features: Features, boxes: Boxes) -> Tensor:
    return heads.res5(features.pool(heads.pooler, heads.in_features, boxes))


def check_roi_heads(heads: ROIHeads) -> None:
    _require_stock(heads, "ROI heads", StandardROIHeads, Res5ROIHeads)
    _require_stock(heads.box_predictor, "box predictor", FastRCNNOutputLayers)
    if heads.mask_on:
        _require_stock(heads.mask_head, "mask head", MaskRCNNConvUpsampleHead)
    require(
        not getattr(heads, "keypoint_on", False),
        "Can't sample a keypoint head. Set MODEL.KEYPOINT_ON False to sample the rest.",
    )


def check_box_head_takes_dropout(heads: ROIHeads) -> None:
    if isinstance(heads, StandardROIHeads):
        _require_stock(heads.box_head, "box head", FastRCNNConvFCHead)


def check_rpn_takes_dropout(rpn: RPN) -> None:
    _require_stock(rpn, "proposal generator", RPN)
    _require_stock(rpn.rpn_head, "RPN head", StandardRPNHead)


def _is_stock(module: nn.Module, stock: type) -> bool:
    return isinstance(module, stock) and all(
        getattr(type(module), name) is getattr(stock, name)
        for name in _REPLACED_METHODS
        if hasattr(stock, name)
    )


def _require_stock(module: nn.Module, role: str, *stock: type) -> None:
    if not any(_is_stock(module, cls) for cls in stock):
        names = " or ".join(cls.__name__ for cls in stock)
        raise InputError(
            f"Can't sample the {role} {type(module).__name__}. Use {names}, "
            "or a subclass that keeps its forward pass."
        )
