"""nuImages, read from its own tables."""

import binascii
import os
from functools import partial
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from cornercase.errors import InputError
from cornercase.io.coco import each_entry
from cornercase.io.files import PathLike, read_json
from cornercase.io.records import Record, bulk_loading

SPLITS = ("train", "val", "test", "mini")
PAPER_CLASSES = (
    *("animal", "pedestrian", "child", "other pedestrian", "e-scooter", "stroller", "barrier"),
    *("traffic cone", "debris", "bicycle", "motorcycle", "car", "truck", "trailer", "bus"),
    *("off-highway", "other vehicle"),
)
COMMON_CLASSES = (
    *("car", "truck", "trailer", "bus", "construction_vehicle", "bicycle", "motorcycle"),
    *("pedestrian", "traffic_cone", "barrier"),
)
# The parked bicycles in a rack have no labels of their own.
_IGNORE_LABEL = "static_object.bicycle_rack"
# Each category's class among the paper's 17 and among the common 10.
CATEGORY_CLASSES: dict[str, tuple[str | None, str | None]] = {
    "animal": ("animal", None),
    "human.pedestrian.adult": ("pedestrian", "pedestrian"),
    "human.pedestrian.child": ("child", "pedestrian"),
    "human.pedestrian.construction_worker": ("other pedestrian", "pedestrian"),
    "human.pedestrian.police_officer": ("other pedestrian", "pedestrian"),
    "human.pedestrian.wheelchair": ("other pedestrian", None),
    "human.pedestrian.personal_mobility": ("e-scooter", None),
    "human.pedestrian.stroller": ("stroller", None),
    "movable_object.barrier": ("barrier", "barrier"),
    "movable_object.trafficcone": ("traffic cone", "traffic_cone"),
    "movable_object.debris": ("debris", None),
    "movable_object.pushable_pullable": (None, None),
    **{f"vehicle.{x}": (x, x) for x in ("bicycle", "motorcycle", "car", "truck", "trailer")},
    "vehicle.bus.bendy": ("bus", "bus"),
    "vehicle.bus.rigid": ("bus", "bus"),
    "vehicle.construction": ("off-highway", "construction_vehicle"),
    "vehicle.emergency.ambulance": ("other vehicle", None),
    "vehicle.emergency.police": ("other vehicle", None),
    "vehicle.ego": (None, None),
    "flat.driveable_surface": (None, None),
    _IGNORE_LABEL: ("bicycle", "bicycle"),
}


def register_nuimages(name: str, split: str, *, common: bool = False, root: PathLike = "") -> None:
    """Register a split. `root` defaults to `nuimages` in `DETECTRON2_DATASETS`, read on loading."""
    DatasetCatalog.register(name, partial(load_nuimages, split, common=common, root=root))
    MetadataCatalog.get(name).set(thing_classes=list(COMMON_CLASSES if common else PAPER_CLASSES))


def load_nuimages(split: str, *, common: bool = False, root: PathLike = "") -> list[Record]:
    """The key frames, with the paper's 17 classes or the common 10."""
    base = Path(root or Path(os.getenv("DETECTRON2_DATASETS", "datasets"), "nuimages")).expanduser()
    tables = base / f"v1.0-{split}"
    with bulk_loading():
        frames = _key_frames(base, tables)
        if split != "test":
            _add_objects(frames, tables, common)
    return list(frames.values())


def _key_frames(root: Path, tables: Path) -> dict[str, Record]:
    samples, data = tables / "sample.json", tables / "sample_data.json"
    logs = dict(each_entry(samples, "", read_json(samples), lambda x: (x["token"], x["log_token"])))

    def read(entry: Record) -> Record | None:
        if not entry["is_key_frame"]:
            return None
        return {
            "image_id": entry["token"],
            "file_name": f"{root}/{entry['filename']}",
            "height": entry["height"],
            "width": entry["width"],
            "drive": logs[entry["sample_token"]],
            # A box holds the object's hidden parts too, so it must not be redrawn from the mask.
            "amodal": True,
        }

    return {x["image_id"]: x for x in each_entry(data, "", read_json(data), read) if x is not None}


def _add_objects(frames: dict[str, Record], tables: Path, common: bool) -> None:
    names = COMMON_CLASSES if common else PAPER_CLASSES
    categories = {entry["token"]: entry["name"] for entry in read_json(tables / "category.json")}
    labels = {key: names.index(x) for key, pair in CATEGORY_CLASSES.items() if (x := pair[common])}

    def read(entry: Record) -> tuple[Record, Record] | None:
        category = categories[entry["category_token"]]
        if category not in CATEGORY_CLASSES:
            raise InputError(f"its category {category} is not one of nuImages v1.0")
        if category not in labels:
            return None
        obj = {
            "bbox": entry["bbox"],
            "bbox_mode": BoxMode.XYXY_ABS,
            "category_id": labels[category],
        }
        obj["iscrowd"] = int(category == _IGNORE_LABEL)
        if mask := entry["mask"]:
            counts = binascii.a2b_base64(mask["counts"]).decode()
            obj["segmentation"] = {"size": mask["size"], "counts": counts}
        return frames[entry["sample_data_token"]], obj

    for frame in frames.values():
        frame["annotations"] = []
    path = tables / "object_ann.json"
    for frame, obj in filter(None, each_entry(path, "", read_json(path), read)):
        frame["annotations"].append(obj)
