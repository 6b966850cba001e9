"""FCOS's feature pyramid."""

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, build_resnet_backbone
from detectron2.modeling.backbone.fpn import LastLevelP6P7


class TopLevels(LastLevelP6P7):
    """P6 and P7."""

    def forward(self, p5: torch.Tensor) -> list[torch.Tensor]:
        if p5.dtype != torch.bfloat16:
            return super().forward(p5)
        # On a CPU, a strided bfloat16 convolution of a one-pixel map gets a garbage gradient.
        with torch.autocast(p5.device.type, enabled=False):
            return super().forward(p5.float())


@BACKBONE_REGISTRY.register()
def build_uad_resnet_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FPN:
    """P3 to P7. Unlike RetinaNet's, P6 comes from P5."""
    node = cfg.MODEL.FPN
    return FPN(
        bottom_up=build_resnet_backbone(cfg, input_shape),
        in_features=node.IN_FEATURES,
        out_channels=node.OUT_CHANNELS,
        norm=node.NORM,
        top_block=TopLevels(node.OUT_CHANNELS, node.OUT_CHANNELS, in_feature="p5"),
        fuse_type=node.FUSE_TYPE,
    )
