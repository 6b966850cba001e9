"""Detectors that yield samples, and the hook that turns samples into predictions."""

from .ensemble import EnsembleRCNN
from .mc_dropout import MCDropoutRCNN
from .nms_off import NMSOffRCNN
from .postprocessing import POSTPROCESSOR_REGISTRY, ClusterPostprocessor
from .rcnn import SamplingRCNN
from .retinanet import SamplingFCOS, SamplingRetinaNet
from .sampler import Sampler
from .uad import SamplingUAD

__all__ = [
    "POSTPROCESSOR_REGISTRY",
    "ClusterPostprocessor",
    "EnsembleRCNN",
    "MCDropoutRCNN",
    "NMSOffRCNN",
    "Sampler",
    "SamplingFCOS",
    "SamplingRCNN",
    "SamplingRetinaNet",
    "SamplingUAD",
]
