"""The 26 uncertainty criteria of a cluster. docs/method.md defines them."""

from .compute import CRITERIA, cluster_criteria, compute_criteria
from .groups import Groups
from .masks import MaskMeasures, band_height, bands_of, measure_masks

__all__ = [
    "CRITERIA",
    "Groups",
    "MaskMeasures",
    "band_height",
    "bands_of",
    "cluster_criteria",
    "compute_criteria",
    "measure_masks",
]
