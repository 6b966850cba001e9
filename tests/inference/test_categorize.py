import json
import re
from pathlib import Path

import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import objects_file, train_net

from cornercase.cli import main
from cornercase_d2 import CRITERIA


def categorize(results, truth, folder, *more):
    return main(["categorize", str(results), str(truth), "--output", str(folder), *more])


def test_a_models_results_file_gives_its_evaluators_categories(settings, scenes, tmp_path):
    assert train_net(settings, "--eval-only") == 0
    table = objects_file(settings)
    results = table.with_name("coco_instances_results.json")
    assert categorize(results, scenes[1], tmp_path / "sorted", "--tp-iou", "0.7") == 0
    ours, expected = pd.read_parquet(tmp_path / "sorted/objects.parquet"), pd.read_parquet(table)
    same = ["image_id", "x1", "y2", "class_name", "score", "category", "gt_box_iou", "gt_mask_iou"]
    pd.testing.assert_frame_equal(ours[same], expected[same])
    assert ours.category.nunique() > 1
    assert ours[list(CRITERIA)].isna().all(axis=None)

    assert categorize(results, scenes[1], tmp_path / "sorted", "--min-score", "0.4") == 0
    assert len(pd.read_parquet(tmp_path / "sorted/objects.parquet")) == (ours.score >= 0.4).sum()
    assert categorize(results, scenes[1], table.parent) == 2


def test_no_results(scenes, tmp_path):
    (tmp_path / "none.json").write_text("[]")
    assert categorize(tmp_path / "none.json", scenes[1], tmp_path) == 0
    objects = json.loads(Path(scenes[1]).read_text())["annotations"]
    assert len(pd.read_parquet(tmp_path / "missed.parquet")) == len(objects)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 99}, "image_id 99"),
        ({"category_id": 0}, "category_id 0"),
        ({"score": None}, "malformed"),
    ],
)
def test_a_wrong_result_is_named(scenes, tmp_path, capsys, change, message):
    good = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.5}
    (tmp_path / "bad.json").write_text(json.dumps([good, good | change]))
    assert categorize(tmp_path / "bad.json", scenes[1], tmp_path / "out") == 2
    assert re.search(rf"bad.json: \[1\].*{message}", capsys.readouterr().err)
    assert categorize(scenes[1], scenes[1], tmp_path / "out") == 2


@pytest.mark.parametrize(
    ("file", "kind", "name"),
    [
        ("cocoapi_fake/results_bbox.json", "bbox", "box"),
        ("cocoapi_fake/results_segm.json", "segm", "mask"),
        ("yolact_val2017/results_yolact_base.json", "bbox", "box"),
    ],
)
def test_real_results_have_pycocotools_ap50(shared, tmp_path, capsys, file, kind, name):
    results = shared / "data/results" / file
    truth = COCO(results.with_name("annotations.json"))
    evaluation = COCOeval(truth, truth.loadRes(str(results)), kind)
    for step in evaluation.evaluate, evaluation.accumulate, evaluation.summarize:
        step()
    assert categorize(results, results.with_name("annotations.json"), tmp_path) == 0
    assert f"{name} AP50 {100 * evaluation.stats[1]:.1f}" in capsys.readouterr().out
