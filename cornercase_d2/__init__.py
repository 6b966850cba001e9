"""Find a detector's corner cases without labels. Importing this registers its models."""

from .categories import CATEGORIES, assign_categories
from .clustering import CLUSTERING_REGISTRY
from .config import add_cornercase_config
from .criteria import CRITERIA, cluster_criteria
from .data import register_datasets
from .decision import DecisionFunction
from .errors import InputError
from .evaluation import CornerCaseEvaluator
from .modeling import POSTPROCESSOR_REGISTRY, ClusterPostprocessor, MCDropoutRCNN, NMSOffRCNN
from .samples import Samples
from .table import feature_columns, read_table, write_table

__all__ = [
    "CATEGORIES",
    "CLUSTERING_REGISTRY",
    "CRITERIA",
    "POSTPROCESSOR_REGISTRY",
    "ClusterPostprocessor",
    "CornerCaseEvaluator",
    "DecisionFunction",
    "InputError",
    "MCDropoutRCNN",
    "NMSOffRCNN",
    "Samples",
    "add_cornercase_config",
    "assign_categories",
    "cluster_criteria",
    "feature_columns",
    "read_table",
    "register_datasets",
    "write_table",
]
