"""No figure misleads, and no stale or broken input passes for a result."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, cornercase, object_table, train_net

from cornercase.store.table import with_columns, write_pieces
from cornercase_d2 import CRITERIA, DecisionFunction, InputError, read_table, write_table

CASES = ["p_l_cc", "p_c_cc", "p_lc_cc"]


def printed(text, category):
    return int(re.search(rf"\| +{category} \| +(\d+) ", text)[1])


def test_counts_are_sums_of_probabilities(
    drives, mine, settings, decision_file, fitting_table, tmp_path, capsys
):
    assert mine(drives, "--decision", decision_file, "--budget", 8) == 0
    objects = pd.read_parquet(tmp_path / "run/objects.parquet")
    estimate = round(objects[CASES].sum().sum())
    assert estimate != objects.predicted.str.endswith("CC").sum()
    assert f"an estimated {estimate} corner cases" in capsys.readouterr().out

    words = ["predict", tmp_path / "run/objects.parquet", "--output", tmp_path / "p", "--decision"]
    assert cornercase(*words, decision_file) == 0
    text = capsys.readouterr().out
    assert "estimated" in text and printed(text, "FP") == round(objects.p_fp.sum())

    assert cornercase("fit", fitting_table, "--classifier", "rf", "--output", tmp_path / "rf") == 0
    assert mine(drives, "--decision", tmp_path / "rf", "--replace-decision") == 0
    assert cornercase(*words, tmp_path / "rf") == 0
    assert "estimated" not in capsys.readouterr().out
    assert "no estimates" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("counts", [(6, 0, 0, 0, 0), (200, 0, 0, 0, 200), (3, 3, 3, 3, 3)])
def test_a_table_too_small_to_fit(tmp_path, refusal, counts):
    write_table(tmp_path / "t", object_table(counts), {})
    message = refusal(cornercase("fit", tmp_path / "t", "--output", tmp_path / "d", "--force"))
    assert f"has {sum(counts)} objects with a category: {sum(counts[1:4])} corner cases" in message
    assert not (tmp_path / "d").exists()


@pytest.mark.parametrize("drives", [1, 2, 3])
def test_noise_gets_flat_probabilities_on_any_number_of_drives(drives):
    def noise(seed):
        table = object_table((1000, 300, 100, 100, 500), seed)
        shuffled = np.random.default_rng(seed).permutation(table["category"].to_pylist())
        names = (table["image_id"].to_numpy() % drives).astype(str)
        return with_columns(table, {"category": shuffled, "drive": names})

    chances = DecisionFunction.fit(noise(0), {}).judge(noise(1))["p_tp"].to_numpy()
    assert 0.42 < chances.min() < chances.max() < 0.58


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("roi_heads.box_predictor.cls_score.bias", np.nan),
        ("proposal_generator.rpn_head.anchor_deltas.weight", np.inf),
        ("backbone.stem.conv1.norm.running_var", -1),
    ],
)
def test_a_broken_model_is_an_error(settings, drives, mine, tmp_path, refusal, name, value):
    checkpoint = torch.load(settings["MODEL.WEIGHTS"])
    checkpoint["model"][name][0] = value
    torch.save(checkpoint, tmp_path / "broken.pth")
    broken = {"MODEL.WEIGHTS": tmp_path / "broken.pth"}
    assert "NaN" in refusal(mine(drives, **broken))
    assert not (tmp_path / "run/selected.txt").exists()
    assert "NaN" in refusal(train_net(settings | broken, "--eval-only"))


def test_a_yaml_decision_and_a_lazy_config(
    drives, mine, decision_file, weights_file, tmp_path, refusal
):
    (tmp_path / "lazy.py").write_text(f"""
import os
from detectron2.config import LazyCall, LazyConfig
from cornercase_d2 import MCDropoutRCNN
from cornercase_d2.engine import load_config

def build(**_):
    cfg = load_config("demo.yaml", ["CORNER_CASE.SCORE_THRESH", 0.3, "MODEL.DEVICE", "cpu"])
    parts = MCDropoutRCNN.from_config(cfg)
    return MCDropoutRCNN(**{{**parts, "settings": None}})

globals().update(LazyConfig.load({str(ROOT / "configs/lazy/common.py")!r}))
model = LazyCall(build)(pixel_mean=[128.0] * 3, pixel_std=[64.0] * 3)
dataloader.train.dataset.names = dataloader.test.dataset.names = []
train.update(init_checkpoint={weights_file!r}, device="cpu")
dataloader.test.mapper.augmentations[0].short_edge_length = int(os.environ["EDGE"])
""")
    words = ["mine", drives, "--config-file", tmp_path / "lazy.py", "--decision", decision_file]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGE", "64")
        message = refusal(cornercase(*words, "--output", tmp_path / "run"))
        assert "INPUT.MIN_SIZE_TEST was 96 and is 64" in message
        assert mine(drives) == 0
        assert "was 96 and is 64" in refusal(cornercase(*words[:4], "--output", tmp_path / "run"))
        patch.setenv("EDGE", "96")
        assert cornercase(*words, "--output", tmp_path / "run") == 0


def test_a_users_own_column_is_used_or_refused():
    table = object_table()
    table = with_columns(table, {"speed": table["gt_box_iou"]})
    decision = DecisionFunction.fit(table, {}, features=["score", "speed"])
    assert (
        np.equal(
            *decision.judge(table).select(["predicted", "category"]).to_pandas().T.values
        ).mean()
        > 0.8
    )
    with pytest.raises(InputError, match="speed"):
        decision.judge(object_table())
    for name in "typo", "gt_box_iou":
        with pytest.raises(InputError, match=name):
            DecisionFunction.fit(table, {}, features=[*CRITERIA, name])


def test_pieces_with_different_columns(tmp_path):
    pieces = [object_table(), with_columns(object_table(), {"speed": np.ones(360)})]
    for number, piece in enumerate(pieces):
        write_table(tmp_path / f"parts/{number}.parquet", piece, {})
    assert read_table(tmp_path / "parts")[0]["speed"].null_count == 360
    assert cornercase("export", tmp_path / "parts", "--output", tmp_path / "all.csv") == 0
    assert pd.read_csv(tmp_path / "all.csv").speed.sum() == 360
    with pytest.raises(InputError, match="speed"):
        write_pieces(tmp_path / "whole", iter(pieces), {})


def test_resuming_applies_another_learning_rate(settings, tmp_path):
    def last_rate(name, first_rate):
        folder = tmp_path / name
        own = settings | {"OUTPUT_DIR": folder, "DATASETS.TEST": [], "SOLVER.BASE_LR": first_rate}
        assert train_net(own) == 0
        (folder / "last_checkpoint").write_text("model_0000001.pth")
        assert train_net(own | {"SOLVER.BASE_LR": 1e-5, "SOLVER.MOMENTUM": 0.5}, "--resume") == 0
        state = torch.load(folder / "model_final.pth")["trainer"]["_trainer"]["optimizer"]
        assert state["param_groups"][0]["momentum"] == 0.5
        return json.loads((folder / "metrics.json").read_text().splitlines()[-1])["lr"]

    assert last_rate("changed", 1e-7) == pytest.approx(last_rate("same", 1e-5))


def test_a_kill_just_after_replacing_the_decision(
    drives, mine, decision_file, trusting_decision, tmp_path, monkeypatch, refusal
):
    assert mine(drives, "--decision", decision_file) == 0
    replace = Path.replace

    def killed(self, target):
        replace(self, target)
        if target.name == "decision_used.json":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", killed)
        assert mine(drives, "--decision", trusting_decision, "--replace-decision") == 130
    assert "not finished" in refusal(cornercase("select", tmp_path / "run"))
    assert mine(drives) == cornercase("select", tmp_path / "run") == 0
