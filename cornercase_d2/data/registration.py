"""Register the data sets that a config lists, and nuImages."""

import hashlib
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from cornercase.errors import require
from cornercase.io.coco import CocoFile
from cornercase.io.cvat import CVAT_KEY
from cornercase.io.files import PathLike
from cornercase.io.records import Record
from cornercase.io.splits import NO_DRIVE, drives, hold_out

from .catalog import class_names_of, is_registered, labels_of
from .nuimages import SPLITS, register_nuimages


def register_datasets(cfg: CfgNode) -> None:
    """Register `DATASETS.COCO_JSON`, and then `DATASETS.HOLD_OUT`. Twice does no harm."""
    for entry in cfg.DATASETS.COCO_JSON:
        _require_form(entry, (str, str, str), "COCO_JSON", "[name, json, image folder]")
        register_coco(*entry, cvat_masks=cfg.DATASETS.CVAT_MASKS)
    for entry in cfg.DATASETS.HOLD_OUT:
        _require_form(entry, (str, float), "HOLD_OUT", "[name, share]")
        register_hold_out(entry[0], entry[1], cfg.DATASETS.HOLD_OUT_SEED)


def _require_form(entry: object, types: tuple[type, ...], key: str, form: str) -> None:
    require(
        isinstance(entry, list | tuple) and tuple(map(type, entry)) == types,
        f"DATASETS.{key} must be a list of {form}; it holds {entry!r}.",
    )


def register_coco(
    name: str, json_file: PathLike, image_root: PathLike, *, cvat_masks: str = ""
) -> None:
    """Like Detectron2's `register_coco_instances`, for files as tools really write them."""
    file, root = (str(Path(part).expanduser()) for part in (json_file, image_root))
    loader = _CocoLoader(name, file, root, tuple(map(os.path.abspath, (file, root))), cvat_masks)
    is_new = not is_registered(name)
    _register(name, loader)
    if is_new:
        MetadataCatalog.get(name).set(json_file=file, image_root=root, evaluator_type="coco")


def register_hold_out(name: str, share: float = 0.1, seed: int = 0) -> None:
    """Register `<name>_fit`, a seeded share of a data set, and `<name>_rest`."""
    require(0 < share < 1, f"The share of {name!r} to hold out must be in (0, 1), not {share}.")
    for part in ("fit", "rest"):
        _register(f"{name}_{part}", _PartLoader(name, part, share, seed))
        # Where the names are known already, nothing need be loaded for them.
        _describe(f"{name}_{part}", MetadataCatalog.get(name).get("thing_classes"), None)


def register_in_order(name: str, class_names: Sequence[str]) -> str:
    """The name of a data set that has this one's records, with these classes in this order."""
    if not class_names or class_names_of([name], None) in (None, list(class_names)):
        return name
    digest = hashlib.sha256(repr(list(class_names)).encode()).hexdigest()[:8]
    _register(f"{name}_{digest}", _OrderedLoader(name, tuple(class_names)))
    _describe(f"{name}_{digest}", list(class_names), None)
    return f"{name}_{digest}"


def register_subset(name: str, source: str, image_ids: frozenset[Any]) -> None:
    _register(name, _SubsetLoader(name, source, image_ids))


def records_of(name: str, labelled: Collection[Any]) -> list[Record]:
    """A data set's records, with the annotations of the `labelled` image ids only."""
    loader = DatasetCatalog[name] if name in DatasetCatalog else None  # noqa: SIM401
    records = loader(labelled) if isinstance(loader, _CocoLoader) else labels_of(name).records
    return [
        x if x["image_id"] in labelled else {k: v for k, v in x.items() if k != "annotations"}
        for x in records
    ]


def _register(name: str, loader: Callable[[], list[Record]]) -> None:
    if name not in DatasetCatalog:
        DatasetCatalog.register(name, loader)
    require(
        DatasetCatalog[name] == loader,
        f"Another data set is already registered as {name!r}. Choose another name.",
    )


@dataclass(frozen=True)
class _CocoLoader:
    name: str
    json_file: str = field(compare=False)
    image_root: str = field(compare=False)
    # The same files are the same data set, by any path.
    places: tuple[str, ...]
    cvat_masks: str

    def __call__(self, labelled: Collection[Any] | None = None) -> list[Record]:
        file = CocoFile(self.json_file, self.image_root, labelled, (CVAT_KEY, self.cvat_masks))
        _describe(self.name, file.class_names, file.category_ids)
        for obj in (obj for record in file.records for obj in record.get("annotations", ())):
            obj["bbox_mode"] = BoxMode(obj["bbox_mode"])
        return file.records


@dataclass(frozen=True)
class _OrderedLoader:
    source: str
    class_names: tuple[str, ...]

    def __call__(self) -> list[Record]:
        return list(labels_of(self.source).in_order_of(self.class_names).records)


@dataclass(frozen=True)
class _SubsetLoader:
    name: str
    source: str
    image_ids: frozenset[Any]

    def __call__(self) -> list[Record]:
        records = records_of(self.source, self.image_ids)
        metadata = MetadataCatalog.get(self.source)
        ids = metadata.get("thing_dataset_id_to_contiguous_id")
        _describe(self.name, metadata.get("thing_classes"), ids and sorted(ids, key=ids.get))
        return [record for record in records if record["image_id"] in self.image_ids]


@dataclass(frozen=True)
class _PartLoader:
    source: str
    part: str
    share: float
    seed: int

    def __call__(self) -> list[Record]:
        labels = labels_of(self.source)
        _describe(f"{self.source}_{self.part}", labels.class_names, labels.category_ids)
        records = list(labels.records)
        for record, drive in zip(records, drives(records) or (), strict=False):
            record["drive"] = NO_DRIVE if drive is None else drive
        if not labels.labelled:
            records = [{k: x for k, x in one.items() if k != "annotations"} for one in records]
        held = hold_out(records, self.share, self.seed)
        return [
            x for x, is_held in zip(records, held, strict=True) if is_held == (self.part == "fit")
        ]


def _describe(name: str, class_names: list[str] | None, category_ids: Sequence[Any] | None) -> None:
    metadata = MetadataCatalog.get(name)
    if class_names:
        metadata.thing_classes = class_names
    if category_ids:
        metadata.thing_dataset_id_to_contiguous_id = {id_: n for n, id_ in enumerate(category_ids)}


def register_builtin() -> None:
    for split in SPLITS:
        for prefix, common in (("nuimages", False), ("nuimages10", True)):
            # A user who has registered their own keeps it.
            if f"{prefix}_{split}" not in DatasetCatalog:
                register_nuimages(f"{prefix}_{split}", split, common=common)
