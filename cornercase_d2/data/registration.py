"""Register the COCO files that a config lists."""

from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import register_coco_instances

from ..errors import require


def register_datasets(cfg: CfgNode) -> None:
    """Register each `[name, json, image folder]` of `DATASETS.COCO_JSON`; twice does no harm."""
    for entry in cfg.DATASETS.COCO_JSON:
        require(
            isinstance(entry, list | tuple)
            and len(entry) == 3
            and all(isinstance(part, str) for part in entry),
            f"DATASETS.COCO_JSON must be a list of [name, json, image folder]; it holds {entry!r}.",
        )
        name = entry[0]
        json_file, image_root = (str(Path(part).expanduser()) for part in entry[1:])
        if name not in DatasetCatalog:
            register_coco_instances(name, {}, json_file, image_root)
        known = MetadataCatalog.get(name)
        require(
            (known.get("json_file"), known.get("image_root")) == (json_file, image_root),
            f"Another data set is already registered as {name!r}. Choose another name.",
        )
