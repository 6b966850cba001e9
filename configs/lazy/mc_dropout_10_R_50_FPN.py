"""The model of COCO/mc_dropout_10_R_50_FPN.yaml as a LazyConfig, with the 1x schedule."""

from detectron2.config import LazyCall as L
from detectron2.layers import ShapeSpec
from detectron2.modeling import FPN, StandardROIHeads
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.backbone.fpn import LastLevelMaxPool
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.poolers import ROIPooler
from detectron2.modeling.proposal_generator import RPN, StandardRPNHead
from detectron2.modeling.roi_heads import (
    FastRCNNConvFCHead,
    FastRCNNOutputLayers,
    MaskRCNNConvUpsampleHead,
)

from cornercase_d2 import ClusterPostprocessor, MCDropoutRCNN

from .common import dataloader, datasets, lr_multiplier, optimizer, pixels, resnet50, train

_LEVELS = {"p2": 4, "p3": 8, "p4": 16, "p5": 32}


def _pooler(size):
    scales = [1 / stride for stride in _LEVELS.values()]
    return L(ROIPooler)(output_size=size, scales=scales, sampling_ratio=0, pooler_type="ROIAlignV2")


def _pooled(size):
    return L(ShapeSpec)(channels=256, height=size, width=size)


_rpn = L(RPN)(
    in_features=[*_LEVELS, "p6"],
    head=L(StandardRPNHead)(in_channels=256, num_anchors=3),
    anchor_generator=L(DefaultAnchorGenerator)(
        sizes=[[32], [64], [128], [256], [512]],
        aspect_ratios=[0.5, 1.0, 2.0],
        strides=[*_LEVELS.values(), 64],
        offset=0.0,
    ),
    anchor_matcher=L(Matcher)(
        thresholds=[0.3, 0.7], labels=[0, -1, 1], allow_low_quality_matches=True
    ),
    box2box_transform=L(Box2BoxTransform)(weights=[1, 1, 1, 1]),
    batch_size_per_image=256,
    positive_fraction=0.5,
    pre_nms_topk=[2000, 1000],
    post_nms_topk=[1000, 1000],
)
_heads = L(StandardROIHeads)(
    num_classes=80,
    batch_size_per_image=512,
    positive_fraction=0.25,
    proposal_matcher=L(Matcher)(thresholds=[0.5], labels=[0, 1]),
    box_in_features=list(_LEVELS),
    box_pooler=_pooler(7),
    box_head=L(FastRCNNConvFCHead)(input_shape=_pooled(7), conv_dims=[], fc_dims=[1024] * 2),
    box_predictor=L(FastRCNNOutputLayers)(
        input_shape=L(ShapeSpec)(channels=1024),
        num_classes="${..num_classes}",
        box2box_transform=L(Box2BoxTransform)(weights=[10, 10, 5, 5]),
    ),
    mask_in_features=list(_LEVELS),
    mask_pooler=_pooler(14),
    mask_head=L(MaskRCNNConvUpsampleHead)(
        input_shape=_pooled(14), num_classes="${..num_classes}", conv_dims=[256] * 5
    ),
)
model = L(MCDropoutRCNN)(
    backbone=L(FPN)(
        bottom_up=resnet50("${..in_features}"),
        in_features=["res2", "res3", "res4", "res5"],
        out_channels=256,
        top_block=L(LastLevelMaxPool)(),
    ),
    proposal_generator=_rpn,
    roi_heads=_heads,
    rate=0.2,
    num_samples=10,
    postprocessor=L(ClusterPostprocessor)(max_masks=10),
    **pixels,
)

dataloader.train.mapper.use_instance_mask = True
optimizer.lr = 0.02
train.output_dir = "output/mc_dropout_10_R_50_FPN"
