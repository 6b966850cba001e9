import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from detectron2.data import DatasetCatalog
from hypothesis import given
from hypothesis import strategies as st
from iopath.common.file_io import HTTPURLHandler
from PIL import Image
from support import config, edited, object_table, objects_file, train_net

from cornercase.cli import main
from cornercase.decision import cross_validate
from cornercase.decision.images import record_images, rows_among
from cornercase.io.splits import hold_out
from cornercase.store.table import with_columns
from cornercase_d2 import InputError, engine, read_table


def held(records, share=0.1, seed=0):
    flags = hold_out(records, share, seed)
    return {x["file_name"] for x, flag in zip(records, flags, strict=True) if flag}


def test_a_seeded_tenth_of_one_folder():
    records = [{"file_name": f"train/{n}.jpg"} for n in range(200)]
    assert len(held(records)) == 20
    assert held(records) == held(records[::-1]) != held(records, seed=1)


@given(st.lists(st.integers(1, 30), min_size=2, max_size=20), st.floats(0.01, 0.99), st.booleans())
def test_a_drive_stays_on_one_side(sizes, share, by_folder):
    def records(root):
        return [
            {"file_name": f"{root}/{drive if by_folder else n % 2}/{n}.jpg"}
            | ({} if by_folder else {"drive": drive})
            for drive, size in enumerate(sizes)
            for n in range(size)
        ]

    flags = hold_out(records("here"), share, 0)
    drives = [drive for drive, size in enumerate(sizes) for _ in range(size)]
    assert len(set(zip(drives, flags, strict=True))) == len(sizes)
    assert 0 < sum(flags) < len(flags)
    assert abs(sum(flags) - share * len(flags)) <= max(sizes)
    assert flags == hold_out(records("/moved/there"), share, 0)


def test_one_drive_cannot_be_split():
    with pytest.raises(InputError, match="one drive"):
        hold_out([{"file_name": f"{n}.jpg", "drive": "a"} for n in range(9)], 0.1, 0)


def test_cross_validation_keeps_a_drive_on_one_side():
    table = object_table((50, 50, 0, 0, 0))
    assert cross_validate(table, "dt").weighted_f1 > 0.9
    assert cross_validate(with_columns(table, {"drive": table["category"]}), "dt").weighted_f1 == 0


def test_the_parts_of_a_registered_set(scenes):
    config(settings={"DATASETS.COCO_JSON": [scenes], "DATASETS.HOLD_OUT": [["scenes", 0.34]]})
    fit, rest, whole = (DatasetCatalog.get(f"scenes{part}") for part in ("_fit", "_rest", ""))
    assert len(fit) == 2
    assert sorted(fit + rest, key=lambda x: x["image_id"]) == whole


def fit(settings, *more):
    output = Path(settings["OUTPUT_DIR"], "decision.json")
    return main(["fit", str(objects_file(settings)), "--output", str(output), *more])


def test_the_checkpoint_knows_its_training_images(settings, scenes, tmp_path, capsys):
    settings |= {"DATASETS.HOLD_OUT": [["scenes", 0.5]]}
    settings |= {"DATASETS.TRAIN": ["scenes_rest"], "DATASETS.TEST": ["scenes_fit"]}
    assert train_net(settings) == 0
    assert fit(settings) == 0
    assert "does not say" not in capsys.readouterr().out

    # Another config, which names no training set, and a copy of the images under another name.
    copy = ["copy", scenes[1], str(shutil.copytree(scenes[2], tmp_path / "elsewhere"))]
    settings |= {"DATASETS.COCO_JSON": [copy], "DATASETS.TEST": ["copy"], "DATASETS.TRAIN": []}
    settings["MODEL.WEIGHTS"] = Path(settings["OUTPUT_DIR"], "model_final.pth")
    assert train_net(settings, "--eval-only") == 0
    objects = pd.read_parquet(objects_file(settings))
    trained = {record["image_id"] for record in DatasetCatalog.get("scenes_rest")}
    assert set(objects[objects.in_training].image_id) == trained
    assert fit(settings) == 2
    assert "was trained on" in capsys.readouterr().err
    assert fit(settings, "--force") == 0


def test_other_weights_go_by_the_config_or_say_that_they_cannot(settings, capsys):
    assert train_net(settings, "--eval-only") == 0
    assert fit(settings) == 2
    assert train_net(settings | {"DATASETS.TRAIN": ["not on this machine"]}, "--eval-only") == 0
    assert fit(settings) == 0
    assert "does not say what the detector was trained on" in capsys.readouterr().out


def bitmaps(scenes, folder, name, top):
    """Files of one size that differ only in their top rows, far from their middle."""
    folder.mkdir()
    pixels = np.array(Image.open(Path(scenes[2], "0000.jpg")))
    pixels[:40] = top
    Image.fromarray(pixels).save(folder / "0000.bmp")

    def one_image(file):
        file["images"] = [{**file["images"][0], "file_name": "0000.bmp"}]
        file["annotations"] = [x for x in file["annotations"] if x["image_id"] == 1]

    return [*edited(scenes, folder, one_image, name)[:2], str(folder)]


def test_all_of_an_image_counts(settings, scenes, mine, tmp_path):
    tops = {"train": 0, "copy": 0, "other": 255}
    entries = [bitmaps(scenes, tmp_path / name, name, top) for name, top in tops.items()]
    settings |= {"DATASETS.COCO_JSON": entries, "DATASETS.TRAIN": ["train"]}
    settings |= {"DATASETS.TEST": ["copy", "other"]}
    for flags in ["--eval-only"], []:
        assert train_net(settings, *flags) == 0
        tables = sorted(Path(settings["OUTPUT_DIR"]).glob("inference/*/objects.parquet"))
        assert [set(pd.read_parquet(x).in_training) for x in tables] == [{True}, {False}]

    (tmp_path / "list.txt").write_text("copy/0000.bmp\nother/0000.bmp")
    assert mine(tmp_path / "list.txt", "--labelled", tmp_path / "train") == 0
    assert "Left out 1 labelled" in (tmp_path / "run/report.html").read_text()


def test_what_format_1_recorded_of_images_still_counts(settings, scenes, tmp_path):
    """Its hash of this picture, as a checkpoint and a decision file hold it."""
    stored = 6668069934132374105
    Image.new("RGB", (320, 160), (9, 90, 200)).save(tmp_path / "plain.ppm")
    record = {"image_id": 1, "file_name": str(tmp_path / "plain.ppm"), "annotations": []}
    DatasetCatalog.register("plain", lambda: [record])
    checkpoint = torch.load(settings["MODEL.WEIGHTS"])
    images = {"fingerprints": torch.tensor([stored]), "folders": []}
    torch.save(checkpoint | {"trainer": {"training_images": images}}, tmp_path / "old.pth")
    settings |= {"MODEL.WEIGHTS": tmp_path / "old.pth", "DATASETS.TEST": ["plain"]}
    assert train_net(settings, "--eval-only") == 0
    table = read_table(objects_file(settings))[0]
    assert set(table["in_training"].to_pylist()) == {True}
    earlier = with_columns(table, {"image_hash": [str(stored)] * len(table)})
    assert rows_among(table, record_images(earlier)).all()
    assert rows_among(earlier, record_images(table)).all()


def test_a_decision_knows_its_images_by_content_not_by_name():
    named = object_table((3, 0, 0, 0, 0))
    fitted = record_images(with_columns(named, {"image_hash": [7, 7, 7]}))
    assert rows_among(with_columns(named, {"image_hash": [7, 8, 7]}), fitted).tolist() == [1, 0, 1]
    assert rows_among(named, fitted).all()
    assert rows_among(with_columns(named, {"image_hash": [8, 8, 8]}), record_images(named)).all()


@pytest.mark.parametrize("way", ["renamed", "https"])
def test_the_model_zoo_has_seen_all_of_train(settings, scenes, tmp_path, monkeypatch, refusal, way):
    weights = {k: x.numpy() for k, x in torch.load(settings["MODEL.WEIGHTS"])["model"].items()}
    file = tmp_path / "detector.pkl"
    file.write_bytes(pickle.dumps({"model": weights, "__author__": "Detectron2 Model Zoo"}))
    monkeypatch.setattr(HTTPURLHandler, "_get_local_path", lambda *_, **__: str(file))
    address = "https://dl.fbaipublicfiles.com/detectron2/COCO-Detection/x/1/model_final_280758.pkl"
    settings |= {"MODEL.WEIGHTS": address if way == "https" else file, "DATASETS.TRAIN": []}
    for name in "train2017", "val2017":
        entry = [name, scenes[1], str(shutil.copytree(scenes[2], tmp_path / name))]
        settings |= {"DATASETS.COCO_JSON": [entry], "DATASETS.TEST": [name]}
        assert train_net(settings, "--eval-only") == 0
        assert fit(settings) == 0 if name == "val2017" else "trained on" in refusal(fit(settings))


def test_the_evaluator_does_not_score_a_decision_on_its_own_images(settings):
    settings |= {"DATASETS.HOLD_OUT": [["scenes", 0.5]], "DATASETS.TRAIN": []}
    settings |= {"DATASETS.TEST": ["scenes_fit"]}
    assert train_net(settings, "--eval-only") == fit(settings) == 0
    settings |= {"CORNER_CASE.DECISION": f"{settings['OUTPUT_DIR']}/decision.json"}
    results = engine.evaluate(
        config(settings=settings | {"DATASETS.TEST": ["scenes_fit", "scenes_rest", "scenes"]})
    )
    assert "macro_F1" not in results["scenes_fit"]["decision"]
    assert (
        results["scenes"]["decision"]["macro_F1"] == results["scenes_rest"]["decision"]["macro_F1"]
    )
