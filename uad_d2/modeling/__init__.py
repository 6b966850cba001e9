"""The detector, and the parts that it is made of."""

from .assignment import Assigner
from .backbone import TopLevels, build_uad_resnet_fpn_backbone
from .class_losses import FocalLoss, QualityFocalLoss, UncertaintyFocalLoss, VarifocalLoss
from .criterion import Criterion
from .decoding import Decoder
from .detector import UAD
from .distributions import Dirac, Gaussian, General
from .head import CertaintyNetwork, UADHead

__all__ = [
    "UAD",
    "Assigner",
    "CertaintyNetwork",
    "Criterion",
    "Decoder",
    "Dirac",
    "FocalLoss",
    "Gaussian",
    "General",
    "QualityFocalLoss",
    "TopLevels",
    "UADHead",
    "UncertaintyFocalLoss",
    "VarifocalLoss",
    "build_uad_resnet_fpn_backbone",
]
