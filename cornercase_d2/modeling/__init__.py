"""Detectors that yield samples, and the hook that turns samples into predictions."""

from .mc_dropout import MCDropoutRCNN
from .nms_off import NMSOffRCNN
from .postprocessing import POSTPROCESSOR_REGISTRY, ClusterPostprocessor
from .rcnn import SamplingRCNN

__all__ = [
    "POSTPROCESSOR_REGISTRY",
    "ClusterPostprocessor",
    "MCDropoutRCNN",
    "NMSOffRCNN",
    "SamplingRCNN",
]
