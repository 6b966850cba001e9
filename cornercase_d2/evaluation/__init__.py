"""Compare predictions with ground truth, and write the object table."""

from .coco_metrics import StreamingCOCOEvaluator
from .evaluator import CornerCaseEvaluator

__all__ = ["CornerCaseEvaluator", "StreamingCOCOEvaluator"]
