import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import EventStorage
from PIL import Image
from pycocotools import mask as mask_util
from support import config, edited, objects_file, train_net, using

from cornercase.io.masks import to_rle
from cornercase_d2 import engine


@pytest.fixture(scope="module")
def clean(scenes, tmp_path_factory):
    """Polygon masks, an object at the border and an image without objects."""

    def tidy(file):
        file["annotations"] = [x for x in file["annotations"] if x["image_id"] != 6]
        file["annotations"][0]["bbox"] = [0, 100, 40, 60]
        for one in file["annotations"]:
            x, y, w, h = one["bbox"]
            one["segmentation"] = [[x, y + h, x + w / 2, y, x + w, y + h]]
            one["area"] = int(mask_util.area(to_rle(one["segmentation"], (160, 320))))

    return edited(scenes, tmp_path_factory.mktemp("clean"), tidy)


def drop_optional_keys(file, folder):
    del file["info"]
    for one in file["annotations"]:
        del one["area"], one["iscrowd"]
    del file["images"][0]["width"], file["images"][0]["height"]


def string_image_ids(file, folder):
    for one in file["images"]:
        one["id"] = f"frame {9 - one['id']}"
    for one in file["annotations"]:
        one["image_id"] = f"frame {9 - one['image_id']}"


def loosely_typed_ids(file, folder):
    for one in file["annotations"]:
        one.update(image_id=str(one["image_id"]), category_id=float(one["category_id"]))


def annotation_ids_from_zero_and_repeated(file, folder):
    for index, one in enumerate(file["annotations"]):
        one["id"] = index % 3


def category_ids_from_zero_with_gaps_out_of_order(file, folder):
    file["categories"] = [{**x, "id": 7 * x["id"] - 7} for x in reversed(file["categories"])]
    for one in file["annotations"]:
        one["category_id"] = 7 * one["category_id"] - 7


def boxes_past_the_border_or_empty(file, folder):
    first = file["annotations"][0]
    first["bbox"] = [-15, 100, 55, 90]
    file["annotations"] += [{**first, "bbox": box} for box in ([5, 5, 0, 9], [400, 5, 9, 9])]


def polygons_without_the_outer_list(file, folder):
    for one in file["annotations"]:
        [one["segmentation"]] = one["segmentation"]


def awkward_paths(file, folder):
    (folder / "straße café").mkdir()
    for one in file["images"]:
        (folder / one["file_name"]).rename(folder / "straße café" / one["file_name"])
        one["file_name"] = unicodedata.normalize("NFD", f"straße café\\{one['file_name']}")


def mixed_masks(file, folder):
    for index, one in enumerate(file["annotations"]):
        rle = to_rle(one["segmentation"], (160, 320))
        pixels = mask_util.decode(rle).ravel("F")
        runs = np.diff([0, *np.flatnonzero(np.diff(pixels, prepend=0)), len(pixels)])
        one["segmentation"] = [one["segmentation"], rle, {**rle, "counts": runs.tolist()}][
            index % 3
        ]


def rewritten(clean, tmp_path, edit, encoding="utf-8"):
    folder = Path(shutil.copytree(clean[2], tmp_path / "images"))
    file = json.loads(Path(clean[1]).read_text())
    edit(file, folder)
    (tmp_path / "messy.json").write_text(json.dumps(file, ensure_ascii=False), encoding=encoding)
    return ["messy", str(tmp_path / "messy.json"), str(folder)]


def outcome(settings):
    """The losses of a first step, then the figures and the table of the weights before it."""
    cfg = config(settings={**settings, "INPUT.MASK_FORMAT": "polygon", "SOLVER.IMS_PER_BATCH": 5})
    engine.check_training(cfg, resume=False)
    seed_all_rng(0)
    trainer = engine.Trainer(cfg)
    trainer.resume_or_load(resume=False)
    with EventStorage():
        losses = {k: x.item() for k, x in trainer.model(next(iter(trainer.data_loader))).items()}
    results = engine.evaluate(cfg)
    figures = {f"{task} {key}": x for task, own in results.items() for key, x in own.items()}
    table = pd.read_parquet(objects_file(settings)).drop(
        columns=["image_id", "file_name", "object_id", "gt_id"]
    )
    return losses, figures, table


@pytest.mark.parametrize(
    ("edit", "encoding"),
    [
        (drop_optional_keys, "utf-8-sig"),
        (string_image_ids, "utf-16"),
        (loosely_typed_ids, "utf-8"),
        (annotation_ids_from_zero_and_repeated, "utf-8"),
        (category_ids_from_zero_with_gaps_out_of_order, "utf-8"),
        (boxes_past_the_border_or_empty, "utf-8"),
        (polygons_without_the_outer_list, "utf-8"),
        (awkward_paths, "utf-8"),
        (mixed_masks, "utf-8"),
    ],
)
def test_a_messy_file_trains_and_evaluates_like_a_clean_one(
    settings, clean, tmp_path, edit, encoding
):
    expected = outcome(settings | using(clean))
    losses, figures, table = outcome(settings | using(rewritten(clean, tmp_path, edit, encoding)))
    if edit is mixed_masks:
        # Pixels and polygons are resized differently at a mask's edge.
        assert losses.pop("loss_mask") == pytest.approx(expected[0].pop("loss_mask"), rel=0.1)
    assert losses == expected[0]
    assert figures == pytest.approx(expected[1], nan_ok=True)
    assert table.gt_mask_iou.max() > 0
    pd.testing.assert_frame_equal(table, expected[2])


def test_objects_without_a_mask_train_all_but_the_mask_head(settings, clean, tmp_path):
    def keep_one_crowds_mask(file, folder):
        file["annotations"].append({**file["annotations"][0], "iscrowd": 1})
        for one, nothing in zip(
            file["annotations"][:-1], [None, [], [[]], [[1, 2]]] * 99, strict=False
        ):
            one["segmentation"] = nothing

    def keep_half(file, folder):
        for one in file["annotations"][::2]:
            del one["segmentation"]

    expected = outcome(settings | using(clean))[0]
    none = outcome(settings | using(rewritten(clean, tmp_path / "a", keep_one_crowds_mask)))[0]
    assert none == expected | {"loss_mask": 0}
    half = outcome(settings | using(["half", *rewritten(clean, tmp_path / "b", keep_half)[1:]]))[0]
    assert half.pop("loss_mask") not in (0, expected.pop("loss_mask"))
    assert half == expected


def rotate(file, folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (320, 160)).save(folder / "0002.jpg", exif=exif)


def annotation(**changes):
    return lambda file, _: file["annotations"][2].update(changes)


@pytest.mark.parametrize(
    ("edit", "parts"),
    [
        (
            lambda f, _: f["images"][5].update(width=640),
            ["0005.jpg is 320x160", "says 640x160", "correct"],
        ),
        (rotate, ["image 3", "is 160x320", "EXIF"]),
        (lambda _, folder: (folder / "0004.jpg").unlink(), ["image 5", "0004.jpg is missing"]),
        (lambda _, folder: (folder / "0004.jpg").write_text(""), ["0004.jpg can't be read"]),
        (lambda f, _: f["images"][1].update(id=1), ["images[1]", "earlier image has its id"]),
        (lambda f, _: f["categories"][1].update(id=1), ["'car' and 'van' share the id 1"]),
        (lambda f, _: f["categories"].append({"id": 9, "name": "x"}), ["5 classes", "model has 4"]),
        (lambda f, _: f.pop("images"), ['no "images"']),
        (
            lambda f, _: f["annotations"][2].pop("category_id"),
            ["annotations[2]", "lacks 'category_id'"],
        ),
        (annotation(category_id=9), ["annotations[2] (id 3)", "category_id 9", "Add it"]),
        (annotation(image_id=99), ["annotations[2]", "image_id 99"]),
        (annotation(bbox=[9, 9, -3, 4]), ["annotations[2]", "[x, y, width, height]"]),
        (
            annotation(segmentation={"size": [9, 9], "counts": [81]}),
            ["annotations[2]", "mask's size"],
        ),
    ],
)
def test_a_wrong_file_is_named_before_any_work(settings, clean, tmp_path, capsys, edit, parts):
    settings |= using(rewritten(clean, tmp_path, edit))
    for flags in [], ["--eval-only"]:
        assert train_net(settings, *flags) == 2
        [message] = capsys.readouterr().err.splitlines()
        assert all(part in message for part in ["messy.json", *parts]), message
    assert not Path(settings["OUTPUT_DIR"]).exists()


def test_a_bare_list_of_images(settings, clean, tmp_path):
    def strip(file, folder):
        del file["annotations"], file["categories"]

    settings |= using(rewritten(clean, tmp_path, strip))
    assert train_net(settings, "--eval-only") == 0
    assert set(pd.read_parquet(objects_file(settings)).class_name) <= set("0123")


def test_training_refuses_weights_that_fill_no_layer(settings, tmp_path, capsys):
    torch.save({"model": {"other.weight": torch.zeros(1)}}, tmp_path / "other.pth")
    assert train_net(settings | {"MODEL.WEIGHTS": tmp_path / "other.pth"}) == 2
    assert "No tensor" in capsys.readouterr().err
