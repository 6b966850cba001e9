"""Compare predictions with ground truth, and write the object table."""

from .evaluator import CornerCaseEvaluator

__all__ = ["CornerCaseEvaluator"]
