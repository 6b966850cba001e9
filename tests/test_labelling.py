import csv
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from detectron2.data.datasets import load_coco_json
from detectron2.data.detection_utils import read_image
from PIL import ExifTags, Image
from pycocotools.coco import COCO
from support import selected

from cornercase_d2 import write_table
from cornercase_d2.cli import main
from cornercase_d2.data.coco import CocoFile
from cornercase_d2.pixels import read_image as read_upright

LABELS = "annotations/instances_default.json"


@pytest.fixture
def bundle(drives, mine, tmp_path, decision_file):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(drives / "a/0.png").rotate(90, expand=True).save(drives / "a/0.png", exif=exif)
    grey = np.asarray(Image.open(drives / "b/0.png").convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(drives / "b/0.png")
    assert mine(drives, "--decision", decision_file, "--budget", 8) == 0
    assert main(["export", str(tmp_path / "run"), "--output", str(tmp_path / "bundle")]) == 0
    return tmp_path / "bundle"


def test_the_bundle(bundle, tmp_path, drives):
    file, run = COCO(bundle / LABELS), tmp_path / "run"
    sources = pd.read_csv(run / "exported.csv", index_col="bundle_name").source
    assert [sources[image["file_name"]] for image in file.imgs.values()] == selected(run)
    assert str(drives) not in (bundle / LABELS).read_text()
    assert len(list(bundle.glob("images/default/*"))) == 8
    objects = pd.read_parquet(run / "objects.parquet")
    assert 0 < len(file.anns) == (objects.predicted != "FP").sum() < len(objects)
    for image in file.imgs.values():
        path = bundle / "images/default" / image["file_name"]
        np.testing.assert_array_equal(Image.open(path), read_upright(sources[path.name]))
        assert not Image.open(path).getexif()
        assert read_image(path).shape == (image["height"], image["width"], 3) == (160, 320, 3)
    masked = [one for one in file.anns.values() if one["segmentation"]]
    assert masked
    for one in masked:
        ys, xs = np.nonzero(file.annToMask(one))
        x, y, width, height = one["bbox"]
        assert x <= xs.mean() + 0.5 <= x + width and y <= ys.mean() + 0.5 <= y + height

    words = ["export", str(run), "--output"]
    assert main([*words, str(bundle)]) == 2
    assert main([*words, str(tmp_path / "bundle.zip")]) == 0
    assert (
        zipfile.Path(tmp_path / "bundle.zip", LABELS).read_text() == (bundle / LABELS).read_text()
    )
    (drives / "a/1.png").unlink()
    assert main([*words, str(tmp_path / "stale")]) == 2
    assert not (tmp_path / "stale").exists()


def as_from_cvat(bundle):
    """Other ids, a brush mask as a crowd, a box, a real crowd, and six images confirmed empty."""
    document = json.loads((bundle / LABELS).read_text())
    images = [{**image, "id": 8 - n} for n, image in enumerate(document["images"])]
    brush = {"segmentation": {"size": [160, 320], "counts": [0, 20, 160 * 320 - 20]}, "iscrowd": 1}
    brush |= {"bbox": [0, 0, 1, 20], "image_id": 8, "category_id": 1}
    annotations = [
        {"id": 1, **brush, "attributes": {"occluded": False}},
        {"id": 2, **brush, "attributes": {"is_crowd": True}},
        {"id": 3, "image_id": 7, "category_id": 2, "bbox": [5, 5, 9, 9], "segmentation": []},
    ]
    categories = [{"id": n + 1, "name": x} for n, x in enumerate(["Cyclist ", "car", "unused"])]
    returned = {"images": images, "annotations": annotations, "categories": categories}
    (bundle / LABELS).write_text(json.dumps(returned), encoding="utf-8-sig")
    return returned


def test_paid_labels_survive_the_merge(bundle, scenes, tmp_path, capsys):
    returned = as_from_cvat(bundle)

    def merge(training, output, *flags):
        words = [training, bundle, "--output", tmp_path / output, "--training-images", scenes[2]]
        return main(["merge", *map(str, words), *flags])

    assert merge(scenes[1], "merged.json") == 0
    assert "6 images are confirmed empty" in capsys.readouterr().out
    records = load_coco_json(tmp_path / "merged.json", scenes[2], "merged")
    assert records[:6] == load_coco_json(scenes[1], scenes[2], "before")
    found = [[(x["category_id"], x["iscrowd"]) for x in one["annotations"]] for one in records[6:]]
    assert found == [[(3, 0), (3, 1)], [(0, 0)], *[[]] * 6]
    assert all(read_image(record["file_name"]).shape == (160, 320, 3) for record in records)

    assert merge(scenes[1], "merged.json") == 2
    assert merge(tmp_path / "merged.json", "twice.json", "--keep-crowds") == 0
    twice = CocoFile(tmp_path / "twice.json").records
    assert [len(x["annotations"]) for x in twice] == [len(x["annotations"]) for x in records]
    assert [x["iscrowd"] for x in twice[6]["annotations"]] == [1, 1]

    returned["annotations"][2]["category_id"] = 3
    (bundle / LABELS).write_text(json.dumps(returned))
    assert merge(scenes[1], "third.json") == 2
    assert "no classes called 'unused'" in capsys.readouterr().err
    assert not (tmp_path / "third.json").exists()


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    risky = ["=1+1", "+cmd", "-x", "@SUM(A1)", "\t=1", " =1", "007", "1-2", "1e5", "TRUE"]
    plain = ['Straße, "5"', "a-b=c.jpg", "12", "/a\nb"]
    names = [*risky, *plain, "a;=1"]
    columns = {"image_id": range(len(names)), "file_name": names, "x1": [-1.5] * len(names)}
    write_table(
        tmp_path / "t", pa.table(columns | {"class_probs": [[0.25, 0.75]] * len(names)}), {}
    )
    words = ["export", str(tmp_path / "t"), "--output", str(tmp_path / "t.csv")]
    assert main(words) == main(words) == 0
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["file_name"] for row in rows] == [*(f"'{x}" for x in risky), *plain, "a;'=1"]
    assert (rows[0]["x1"], rows[0]["class_probs"]) == ("-1.5", "0.25 0.75")
    (tmp_path / "t.csv").write_text("my own")
    assert main(words) == 2
