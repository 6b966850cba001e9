"""UAD/uad_R_50_1x.yaml as a LazyConfig."""

from detectron2.config import LazyCall as L
from detectron2.modeling import FPN

from uad_d2.modeling import UAD, CertaintyNetwork, Criterion, Decoder, TopLevels, UADHead

from .common import dataloader, datasets, lr_multiplier, optimizer, pixels, resnet50, train

model = L(UAD)(
    backbone=L(FPN)(
        bottom_up=resnet50("${..in_features}"),
        in_features=["res3", "res4", "res5"],
        out_channels=256,
        top_block=L(TopLevels)(in_channels=256, out_channels=256, in_feature="p5"),
    ),
    head=L(UADHead)(
        channels=256,
        num_levels=5,
        num_classes=80,
        prior_offset=0.0,
        certainty_network=L(CertaintyNetwork)(),
    ),
    head_in_features=["p3", "p4", "p5", "p6", "p7"],
    criterion=L(Criterion)(),
    decoder=L(Decoder)(score_thresh=0.05),
    **pixels,
)
train.output_dir = "output/uad_R_50_1x"
