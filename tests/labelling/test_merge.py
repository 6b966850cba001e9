"""What comes back from the labellers. CVAT's own exporter wrote the files in stored/cvat."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from detectron2.data import DatasetCatalog
from detectron2.data.datasets import load_coco_json, register_coco_instances
from PIL import Image
from pycocotools import mask as mask_util
from support import (
    ROOT,
    config,
    cornercase,
    edited,
    load,
    objects_file,
    save_scene,
    train_net,
    using,
)

from cornercase_d2.data.scenes import write_scenes

LABELS = "annotations/instances_default.json"
CVAT = ROOT / "tests/stored/cvat"
BOX = {"category_id": 1, "bbox": [5, 5, 9, 9]}


@pytest.fixture
def send(mine, tmp_path, trusting_decision):
    """Mines some images and exports them all."""

    def run(source, **settings):
        assert mine(source, "--decision", trusting_decision, "--budget", 99, **settings) == 0
        assert cornercase("export", tmp_path / "run", "--output", tmp_path / "bundle") == 0
        return tmp_path / "bundle"

    return run


@pytest.fixture
def merge(scenes, tmp_path):
    def run(returned, *flags, training=scenes, output="merged.json"):
        root = ["--training-images", training[2]] if training[2] else []
        return cornercase(
            "merge", training[1], returned, "--output", tmp_path / output, *root, *flags
        )

    return run


def change(path, edit):
    document = load(path)
    edit(document)
    path.write_text(json.dumps(document), encoding="utf-8-sig")


def relabel(file):
    file["annotations"] = [{"id": x["id"], "image_id": x["id"], **BOX} for x in file["images"]]


def records(tmp_path, root, name="merged.json"):
    config(settings={"DATASETS.COCO_JSON": [[name, str(tmp_path / name), str(root)]]})
    found = DatasetCatalog.get(name)
    for obj in (obj for record in found for obj in record["annotations"]):
        del obj["id"]
    return found


def test_paid_labels_survive(send, merge, drives, scenes, tmp_path, capsys, refusal):
    def as_from_a_tool(file):
        file["images"] = [{**image, "id": 9 - image["id"]} for image in file["images"]]
        file["categories"] = [{"id": n, "name": x} for n, x in enumerate(["Cyclist ", "car", "x"])]
        file["annotations"] = [
            {"id": 1, "image_id": 8, **BOX},
            {"image_id": 7, **BOX, "category_id": 0},
        ]

    change((bundle := send(drives)) / LABELS, as_from_a_tool)
    assert merge(bundle) == 0
    assert "6 images are confirmed empty" in capsys.readouterr().out
    merged = load_coco_json(tmp_path / "merged.json", scenes[2], "merged")
    assert merged[:6] == load_coco_json(scenes[1], scenes[2], "before")
    assert [[x["category_id"] for x in one["annotations"]] for one in merged[6:]] == [
        [0],
        [3],
        *[[]] * 6,
    ]
    assert all(Path(record["file_name"]).exists() for record in merged)

    assert "exists" in refusal(merge(bundle))
    assert (
        merge(bundle, training=["", tmp_path / "merged.json", scenes[2]], output="twice.json") == 0
    )
    assert records(tmp_path, scenes[2], "twice.json") == records(tmp_path, scenes[2])
    change(bundle / LABELS, lambda file: file["annotations"][0].update(category_id=2))
    assert "no classes called 'x'" in refusal(merge(bundle, output="third.json"))
    assert not (tmp_path / "third.json").exists()


def through_cvat(file):
    for one in file["annotations"]:
        one["attributes"] = {"occluded": False}
        if one["segmentation"]:
            one.update(iscrowd=1, bbox=mask_util.toBbox(one["segmentation"]).tolist())


def through_fiftyone(file):
    for one in file["annotations"]:
        del one["segmentation"]
        one["bbox"] = [x / 320 * 320 for x in one["bbox"]]


@pytest.mark.parametrize("tool", [lambda file: None, through_cvat, through_fiftyone])
def test_the_models_guesses_do_not_become_labels(
    send, merge, drives, tmp_path, capsys, refusal, tool
):
    change((bundle := send(drives)) / LABELS, tool)
    assert "unchanged" in refusal(merge(bundle))
    assert not (tmp_path / "merged.json").exists()
    assert merge(bundle, "--accept-unchanged", output="accepted.json") == 0

    def correct(file):
        file["annotations"][0]["bbox"][0] += 3
        file["annotations"][-1]["category_id"] = file["annotations"][-1]["category_id"] % 4 + 1

    change(bundle / LABELS, correct)
    capsys.readouterr()
    assert merge(bundle) == 0
    summary, file = capsys.readouterr().out, load(bundle / LABELS)
    changed = {file["annotations"][n]["image_id"] for n in (0, -1)}
    assert "6 images came back unchanged" in summary
    assert all((x["file_name"] in summary) != (x["id"] in changed) for x in file["images"])


@pytest.mark.parametrize("root", [True, False])
def test_a_corrected_training_image_replaces_its_labels(send, merge, scenes, tmp_path, root):
    def correct_all_but_one(file):
        last = [x for x in file["annotations"] if x["image_id"] == 6]
        relabel(file)
        file["annotations"][5:] = last

    change((bundle := send(scenes[2])) / LABELS, correct_all_but_one)
    assert merge(bundle, training=[*scenes[:2], scenes[2] if root else None]) == 0
    merged, before = load(tmp_path / "merged.json"), load(scenes[1])
    assert merged["images"] == before["images"]
    assert sum(x["bbox"] == BOX["bbox"] for x in merged["annotations"]) == 5
    # The image that nobody touched keeps the labels that were paid for.
    kept = [x for x in merged["annotations"] if x["bbox"] != BOX["bbox"]]
    assert kept == [x for x in before["annotations"] if x["image_id"] == kept[0]["image_id"]]


def test_another_picture_under_a_known_name(merge, scenes, tmp_path, refusal):
    other = write_scenes(tmp_path / "other", "labels", 2, seed=1)
    assert "--training-images" in refusal(merge(other[1], training=[*scenes[:2], None]))
    assert merge(other[1]) == 0
    merged = records(tmp_path, scenes[2])
    assert len({Path(x["file_name"]).read_bytes() for x in merged}) == 8
    assert load(tmp_path / "merged.json")["annotations"][:9] == load(scenes[1])["annotations"][:9]
    shutil.rmtree(other[2])
    assert "same picture or another" in refusal(merge(other[1], output="unknown.json"))


def test_label_studios_export(merge, scenes, tmp_path):
    (folder := tmp_path / "project/images").mkdir(parents=True)
    shutil.copy(Path(scenes[2], "0000.jpg"), folder / "1a2b3c4d-0000.jpg")
    Image.open(Path(scenes[2], "0001.jpg")).save(folder / "5e6f7a8b-0001.png")
    names = ["images\\1a2b3c4d-0000.jpg", "/data/upload/3/5e6f7a8b-0001.png"]
    file = {
        "images": [
            {"id": n, "file_name": x, "height": 160, "width": 320} for n, x in enumerate(names)
        ]
    }
    relabel(file)
    file["categories"] = [{"id": 0, "name": "car"}, {"id": 1, "name": "cyclist"}]
    (folder.parent / "result.json").write_text(json.dumps(file))
    assert merge(folder.parent) == 0
    merged = records(tmp_path, scenes[2])
    assert len(merged) == 6
    assert [[x["category_id"] for x in one["annotations"]] for one in merged[:2]] == [[3], [3]]


def test_a_zip_and_a_linked_folder(send, merge, drives, scenes, tmp_path, refusal):
    change((bundle := send(drives)) / LABELS, relabel)
    packed = shutil.make_archive(tmp_path / "back", "zip", tmp_path, bundle.name)
    shutil.rmtree(bundle)
    (tmp_path / "images").symlink_to(shutil.copytree(scenes[2], tmp_path / "a/b/c/d/e/images"))
    assert merge(packed, training=[*scenes[:2], tmp_path / "images"]) == 0
    assert all(x["file_name"].count("..") < 3 for x in load(tmp_path / "merged.json")["images"])
    assert sum(Path(x["file_name"]).exists() for x in records(tmp_path, tmp_path / "images")) == 14
    Path(packed).write_bytes(Path(packed).read_bytes()[:-99])
    assert "Can't unpack" in refusal(merge(packed, output="cut.json"))
    assert not list(tmp_path.glob("cut*"))


def held_out(tmp_path, root, share, seed):
    name = f"merged{seed}"
    own = {"DATASETS.COCO_JSON": [[name, str(tmp_path / "merged.json"), str(root)]]}
    config(settings=own | {"DATASETS.HOLD_OUT": [[name, share]], "DATASETS.HOLD_OUT_SEED": seed})
    return [Path(x["file_name"]).name for x in DatasetCatalog.get(f"{name}_fit")]


def test_a_tenth_of_all_images_is_held_out_after_a_merge(send, merge, tmp_path):
    training = write_scenes(tmp_path / "old", "train", 32, seed=3)
    for number in range(8):
        save_scene(tmp_path / f"pool/{number}.png", number)
    change((bundle := send(tmp_path / "pool")) / LABELS, relabel)
    assert merge(bundle, training=training) == 0
    assert [len(held_out(tmp_path, training[2], 0.1, seed)) for seed in range(5)] == [4] * 5


def test_returned_images_keep_their_drive(send, merge, drives, scenes, tmp_path):
    def two_drives(file):
        for image in file["images"]:
            name = f"{'ac'[image['id'] % 2]}/{image['file_name']}"
            (drives / name).parent.mkdir(exist_ok=True)
            shutil.copy(Path(scenes[2], image["file_name"]), drives / name)
            image["file_name"] = name

    change((bundle := send(drives)) / LABELS, relabel)
    assert merge(bundle, training=[*edited(scenes, tmp_path, two_drives)[:2], drives]) == 0
    sizes = {len(held_out(tmp_path, drives, 0.3, seed)) for seed in range(12)}
    # a has three old images and four new ones, b four new ones, and c three old ones.
    assert sizes == {7, 4, 3}
    assert Counter(x.get("drive") for x in load(tmp_path / "merged.json")["images"])["a"] == 4


def crowds_and_boxes(tmp_path, scenes):
    objects = records(tmp_path, scenes[2])[-1]["annotations"]
    return [x["iscrowd"] for x in objects], [x["bbox"] for x in objects]


@pytest.fixture
def from_cvat(tmp_path):
    save_scene(tmp_path / "back/new.jpg", 1)
    return lambda name: shutil.copy(CVAT / f"{name}.json", tmp_path / "back/labels.json")


def test_cvats_brush_masks_and_rotated_boxes(merge, from_cvat, scenes, tmp_path):
    assert merge(from_cvat("brush")) == 0
    crowds, boxes = crowds_and_boxes(tmp_path, scenes)
    assert crowds == [0, 0, 0] and boxes[2] == [140, 30, 20, 100]
    assert load(tmp_path / "merged.json")["annotations"][-1]["bbox"] == boxes[2]


def test_cvats_crowds_by_an_attribute_that_it_passes_on(merge, from_cvat, scenes, tmp_path):
    assert merge(from_cvat("crowd")) == 0
    assert crowds_and_boxes(tmp_path, scenes)[0] == [1] + [0] * 7


def test_cvats_crowds_that_look_like_brush_masks(merge, from_cvat, scenes, tmp_path, refusal):
    assert "--cvat-masks crowds" in refusal(merge(from_cvat("is_crowd")))
    assert merge(from_cvat("is_crowd"), "--keep-crowds") == 0
    assert crowds_and_boxes(tmp_path, scenes)[0] == [1] + [0] * 6


def test_other_tools_crowds(merge, from_cvat, scenes, tmp_path):
    change(
        path := from_cvat("is_crowd"), lambda x: [one.pop("attributes") for one in x["annotations"]]
    )
    assert merge(path) == 0
    assert crowds_and_boxes(tmp_path, scenes)[0] == [1] + [0] * 6


@pytest.mark.parametrize("step", [1, 2, 99])
def test_training_and_evaluating_on_brush_masks(settings, scenes, tmp_path, refusal, step):
    def with_brush(file):
        for index, one in enumerate(file["annotations"]):
            one.update(attributes={"occluded": False}, iscrowd=int(index % step == 0))

    assert train_net(settings) == 0
    expected = pd.read_parquet(objects_file(settings).with_name("missed.parquet"))
    settings |= using(entry := edited(scenes, tmp_path, with_brush)) | {
        "OUTPUT_DIR": tmp_path / "b"
    }
    if step == 99:
        assert "DATASETS.CVAT_MASKS objects" in refusal(train_net(settings))
        DatasetCatalog.remove("edited")
        settings["DATASETS.CVAT_MASKS"] = "objects"
    else:
        register_coco_instances("stock", {}, *entry[1:])
        assert "CVAT" in refusal(train_net(settings | {"DATASETS.TEST": ["stock"]}, "--eval-only"))
    assert train_net(settings) == 0
    assert pd.read_parquet(objects_file(settings).with_name("missed.parquet")).equals(expected)
