import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import Boxes, BoxMode, Instances
from nuimages_tree import write_tree
from PIL import Image
from pycocotools import mask as mask_util
from support import config, flat
from torch.utils.data import DataLoader

from cornercase.cli import main
from cornercase.io.masks import box_polygon
from cornercase_d2 import InputError, StreamingCOCOEvaluator, engine
from cornercase_d2.data.catalog import labels_of
from cornercase_d2.data.mapper import MixedMaskMapper
from cornercase_d2.data.nuimages import CATEGORY_CLASSES
from cornercase_d2.data.records import SharedRecords

SIZE = (90, 160)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("datasets") / "nuimages", np.random.default_rng(0)
    for split, counts in {
        "train": (12, 69),
        "val": (3, 23),
        "mini": (4, 46),
        "test": (2, 0),
    }.items():
        for path in write_tree(root, split, *counts, SIZE):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(256, size=(*SIZE, 3), dtype=np.uint8)).save(path)
    return root


@pytest.fixture(autouse=True)
def found_by_detectron2s_variable(tree, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tree.parent))


def assert_equal_to_the_devkit(root, split, common):
    devkit = pytest.importorskip("nuimages", reason="needs nuscenes-devkit")
    from nuimages.utils.utils import mask_decode

    database = devkit.NuImages(f"v1.0-{split}", str(root))
    name = f"nuimages{'10' * common}_{split}"
    records = {record["image_id"]: record for record in DatasetCatalog.get(name)}
    assert len(records) == len(database.sample)
    for sample in database.sample:
        frame = database.get("sample_data", sample["key_camera_token"])
        record = records[frame["token"]]
        assert (record["file_name"], record["drive"]) == (
            f"{root}/{frame['filename']}",
            sample["log_token"],
        )
        theirs = [
            (label, x)
            for x in database.object_ann
            if x["sample_data_token"] == frame["token"]
            and (
                label := CATEGORY_CLASSES[database.get("category", x["category_token"])["name"]][
                    common
                ]
            )
        ]
        for ours, (label, obj) in zip(record["annotations"], theirs, strict=True):
            assert MetadataCatalog.get(name).thing_classes[ours["category_id"]] == label
            assert (ours["bbox"], ours["bbox_mode"]) == (obj["bbox"], BoxMode.XYXY_ABS)
            assert ("segmentation" in ours) == bool(obj["mask"])
            if obj["mask"]:
                np.testing.assert_array_equal(
                    mask_util.decode(ours["segmentation"]), mask_decode(obj["mask"])
                )
    return list(records.values())


@pytest.mark.parametrize(("common", "classes", "objects"), [(False, 17, 44), (True, 10, 30)])
def test_a_generated_tree(tree, common, classes, objects):
    records = assert_equal_to_the_devkit(tree, "mini", common)
    found = [obj for record in records for obj in record["annotations"]]
    assert len(found) == objects
    assert {obj["category_id"] for obj in found} == set(range(classes))
    assert sum(obj["iscrowd"] for obj in found) == 2
    assert records[-1]["annotations"] == []


def test_real_records(shared, tmp_path, monkeypatch):
    shutil.copytree(shared / "data/nuimages/records", tmp_path / "nuimages/v1.0-val")
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    empty, street = assert_equal_to_the_devkit(tmp_path / "nuimages", "val", common=False)
    [car] = street["annotations"]
    assert empty["annotations"] == []
    assert MetadataCatalog.get("nuimages_val").thing_classes[car["category_id"]] == "car"
    x, y, width, height = mask_util.toBbox(car["segmentation"])
    np.testing.assert_allclose([x, y, x + width, y + height], car["bbox"], atol=5)


def test_the_test_split_has_no_labels():
    assert not labels_of("nuimages_test").labelled


def test_a_missing_download_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    with pytest.raises(InputError, match=r"nuimages/v1\.0-val/sample\.json"):
        labels_of("nuimages_val")


def test_the_labels_themselves_get_full_box_and_mask_ap():
    evaluator = StreamingCOCOEvaluator("nuimages_mini")
    for record in DatasetCatalog.get("nuimages_mini"):
        objects = record["annotations"]
        instances = Instances(
            SIZE,
            pred_boxes=Boxes(torch.tensor([obj["bbox"] for obj in objects])),
            pred_classes=torch.tensor([obj["category_id"] for obj in objects], dtype=torch.int64),
            scores=torch.ones(len(objects)),
            pred_masks=[obj.get("segmentation", box_polygon(*obj["bbox"])) for obj in objects],
        )
        evaluator.process([record], [{"instances": instances}])
    results = evaluator.evaluate()
    assert (results["bbox"]["AP"], results["segm"]["AP"]) == pytest.approx((100, 100))


def test_a_crop_keeps_amodal_boxes():
    settings = {
        "INPUT.CROP.ENABLED": True,
        "INPUT.CROP.SIZE": [1.0, 1.0],
        "INPUT.RANDOM_FLIP": "none",
    }
    mapper = MixedMaskMapper(config(settings={**settings, "INPUT.MIN_SIZE_TRAIN": [90]}), True)
    record = DatasetCatalog.get("nuimages_mini")[0]
    boxes = [obj["bbox"] for obj in record["annotations"] if not obj["iscrowd"]]
    assert mapper(record)["instances"].gt_boxes.tensor.tolist() == boxes
    assert mapper({**record, "amodal": False})["instances"].gt_boxes.tensor.tolist() != boxes


@pytest.mark.parametrize(
    "name", ["nms_off_R_50_FPN", "mc_dropout_10_R_50_FPN", "mc_dropout_100_R_50_FPN", "uad_R_50"]
)
def test_each_config_trains_and_evaluates(name, tmp_path):
    settings = {
        "MODEL.DEVICE": "cpu",
        "MODEL.WEIGHTS": "",
        "MODEL.RESNETS.NORM": "GN",
        "MODEL.FPN.OUT_CHANNELS": 64,
        "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 16,
        "MODEL.RPN.POST_NMS_TOPK_TEST": 5,
        "CORNER_CASE.SCORE_THRESH": 0.06,
        "INPUT.MAX_SIZE_TRAIN": 96,
        "INPUT.MAX_SIZE_TEST": 96,
        "DATALOADER.NUM_WORKERS": 0,
        "SOLVER.IMS_PER_BATCH": 2,
        "SOLVER.MAX_ITER": 2,
        "SOLVER.BASE_LR": 1e-5,
        "SEED": 0,
        "OUTPUT_DIR": tmp_path,
    }
    command = ["train", "--config-file", f"nuImages/{name}.yaml"]
    assert main([*command, *map(str, flat(settings))]) == 0
    assert "bbox/AP" in (tmp_path / "metrics.json").read_text()
    if name != "uad_R_50":
        assert "nuimages_val/segm/AP" in (tmp_path / "metrics.json").read_text()
        fit = pd.read_parquet(tmp_path / "inference/nuimages_train_fit/objects.parquet")
        assert fit.drive.nunique() == 1
        assert not fit.in_training.any()


def is_shared(_):
    return torch.utils.data.get_worker_info().dataset._data.is_shared()


def test_spawned_workers_share_the_records():
    records = DatasetCatalog.get("nuimages_mini")
    shared = SharedRecords(records)
    assert list(shared) == records
    assert all(
        DataLoader(shared, 4, num_workers=1, multiprocessing_context="spawn", collate_fn=is_shared)
    )
    loader = engine.Trainer.build_test_loader(config(), "nuimages_mini")
    assert isinstance(loader.dataset._dataset, SharedRecords)
