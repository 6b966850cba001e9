"""Evaluators for UAD's uncertainty."""

from .coco import CertaintyCOCOEvaluator
from .uncertainty import UncertaintyEvaluator

__all__ = ["CertaintyCOCOEvaluator", "UncertaintyEvaluator"]
