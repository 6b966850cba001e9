"""The labels of the data sets that are registered with Detectron2."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog

from cornercase.decision import DecisionFunction
from cornercase.errors import InputError, require
from cornercase.io.cvat import is_unclear
from cornercase.io.files import read_json
from cornercase.io.labels import Labels
from cornercase.io.records import bulk_loading
from cornercase.sources.classes import ModelClasses
from cornercase.store.provenance import CLASS_NAMES

_MANY_CROWDS = 0.25


def is_registered(name: str) -> bool:
    return name in DatasetCatalog


def labels_of(name: str) -> Labels:
    require(
        is_registered(name),
        f"The data set {name!r} is not registered. Add it to DATASETS.COCO_JSON as "
        "[name, json, image folder], or --import the module that registers it.",
    )
    metadata = MetadataCatalog.get(name)
    json_file = metadata.get("json_file")
    with bulk_loading():
        try:
            records = DatasetCatalog.get(name)
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AssertionError) as error:
            source, reason = (
                json_file or f"The data set {name!r}",
                f"{type(error).__name__}: {error}",
            )
            raise InputError(f"{source} can't be loaded: {reason}") from error
        # Loading a COCO file is what sets these two.
        names, ids = map(metadata.get, ("thing_classes", "thing_dataset_id_to_contiguous_id"))
        labels = Labels(name, records, names, ids and sorted(ids, key=ids.get), json_file)
    # Detectron2's own loader takes CVAT's brush masks for crowds.
    if (
        json_file
        and labels.crowd_share > _MANY_CROWDS
        and not hasattr(DatasetCatalog[name], "cvat_masks")
    ):
        require(
            not any(map(is_unclear, read_json(json_file)["annotations"])),
            f"CVAT marked the masks of {json_file} as crowds. Register it in "
            "DATASETS.COCO_JSON, which reads them as objects (see DATASETS.CVAT_MASKS).",
        )
    return labels


def class_names_of(datasets: Sequence[str], count: int | None) -> list[str] | None:
    """Those of the first data set that is known and has `count` classes."""
    for dataset in datasets:
        names = MetadataCatalog.get(dataset).get("thing_classes")
        # A machine that only runs the model may not have its data sets.
        with suppress(InputError):
            names = names or labels_of(dataset).class_names
        if names and count in (None, len(names)):
            return list(names)
    return None


def classes_of(cfg: CfgNode, count: int | None) -> ModelClasses:
    node, datasets = cfg.CORNER_CASE, (cfg.DATASETS.TRAIN, cfg.DATASETS.TEST)
    fitted = DecisionFunction.load(node.DECISION).provenance if node.DECISION else {}
    of_training, of_test = (partial(class_names_of, names) for names in datasets)
    return ModelClasses(count, node.CLASS_NAMES, of_training, of_test, fitted.get(CLASS_NAMES, ()))
