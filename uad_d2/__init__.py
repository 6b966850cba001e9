"""UAD: FCOS with a certainty for each side of each box. Importing this registers it."""

from .config import add_uad_config
from .errors import UADError
from .evaluation import CertaintyCOCOEvaluator, UncertaintyEvaluator
from .modeling import UAD, build_uad_resnet_fpn_backbone

__all__ = [
    "UAD",
    "CertaintyCOCOEvaluator",
    "UADError",
    "UncertaintyEvaluator",
    "add_uad_config",
    "build_uad_resnet_fpn_backbone",
]
