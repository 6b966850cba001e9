"""Evaluators for UAD's uncertainty."""

from .coco import CertaintyCOCOEvaluator, add_uncertainty
from .uncertainty import UncertaintyEvaluator

__all__ = ["CertaintyCOCOEvaluator", "UncertaintyEvaluator", "add_uncertainty"]
