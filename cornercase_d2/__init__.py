"""Find a detector's corner cases without labels. Importing this registers its models."""

from cornercase.decision import DecisionFunction
from cornercase.errors import InputError, user_errors
from cornercase.io.reader import read_image
from cornercase.method.categories import CATEGORIES, assign_categories
from cornercase.method.criteria import CRITERIA, cluster_criteria
from cornercase.method.samples import Samples
from cornercase.store.table import feature_columns, read_table, write_table
from uad_d2 import UADError

from .config import add_cornercase_config
from .data import register_coco, register_datasets, register_hold_out, register_nuimages
from .evaluation import CornerCaseEvaluator, StreamingCOCOEvaluator
from .modeling import (
    POSTPROCESSOR_REGISTRY,
    ClusterPostprocessor,
    EnsembleRCNN,
    MCDropoutRCNN,
    NMSOffRCNN,
    SamplingUAD,
)
from .modeling.postprocessing import CLUSTERING_REGISTRY

user_errors(UADError)

__all__ = [
    "CATEGORIES",
    "CLUSTERING_REGISTRY",
    "CRITERIA",
    "POSTPROCESSOR_REGISTRY",
    "ClusterPostprocessor",
    "CornerCaseEvaluator",
    "DecisionFunction",
    "EnsembleRCNN",
    "InputError",
    "MCDropoutRCNN",
    "NMSOffRCNN",
    "Samples",
    "SamplingUAD",
    "StreamingCOCOEvaluator",
    "add_cornercase_config",
    "assign_categories",
    "cluster_criteria",
    "feature_columns",
    "read_image",
    "read_table",
    "register_coco",
    "register_datasets",
    "register_hold_out",
    "register_nuimages",
    "write_table",
]
