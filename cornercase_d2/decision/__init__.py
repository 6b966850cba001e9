"""Decision functions, which predict an object's category without ground truth."""

from .function import CLASSIFIERS, FILE_START, DecisionFunction, image_keys
from .scoring import Scores, cross_validate

__all__ = [
    "CLASSIFIERS",
    "FILE_START",
    "DecisionFunction",
    "Scores",
    "cross_validate",
    "image_keys",
]
