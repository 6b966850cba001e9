"""LazyConfig, users' own modules and configs, and the installed package."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib import metadata

import pandas as pd
import pytest
import torch
from detectron2.modeling import build_model
from support import ROOT, assert_same_instances, config, flat, objects_file, scene

from cornercase.cli import main
from cornercase_d2 import read_table
from cornercase_d2.engine import load_experiment

LAZY = {"mc_dropout_10_R_50_FPN": "COCO", "uad_R_50_1x": "UAD"}


@pytest.mark.parametrize("name", LAZY)
def test_a_lazy_config_builds_the_model_of_its_yaml(name):
    loose = {"MODEL.RPN.POST_NMS_TOPK_TEST": 4, "MODEL.UAD.SCORE_THRESH_TEST": 0.0}
    yaml = build_model(config(f"{LAZY[name]}/{name}.yaml", loose)).eval()
    for key, value in yaml.state_dict().items():
        if key.endswith("norm.weight"):
            value.mul_(0.5)
    own = (
        "model.decoder.score_thresh=0"
        if "uad" in name
        else "model.proposal_generator.post_nms_topk=[9,4]"
    )
    cfg, trainer, _ = load_experiment(f"lazy/{name}.py", ["train.device=cpu", own])
    lazy = trainer.build_model(cfg).eval()
    lazy.load_state_dict(yaml.state_dict())
    yaml.score_thresh = lazy.score_thresh = 0.014
    with torch.no_grad():
        ours, expected = (model([scene(0)])[0]["instances"] for model in (lazy, yaml))
    assert len(expected) > 0
    assert_same_instances(ours, expected)


@pytest.mark.parametrize("name", LAZY)
def test_a_users_lazy_config_trains_resumes_and_evaluates(name, scenes, tmp_path):
    (tmp_path / "mine.py").write_text(f"""
from detectron2.config import LazyCall, LazyConfig
from detectron2.evaluation import COCOEvaluator
globals().update(LazyConfig.load({str(ROOT / f"configs/lazy/{name}.py")!r}))
datasets.coco_json = [{scenes!r}]
for loader in dataloader.train, dataloader.test:
    loader.dataset.names, loader.num_workers = "scenes", 0
    loader.mapper.augmentations[0].short_edge_length = 48
dataloader.train.total_batch_size = 2
dataloader.evaluator = LazyCall(COCOEvaluator)(dataset_name="scenes")
model.backbone.bottom_up.stages.norm = "GN"
model.pixel_std = [60.0] * 3
if "roi_heads" in model:
    model.roi_heads.update(num_classes=4, batch_size_per_image=4)
    model.proposal_generator.post_nms_topk = [4, 2]
    model.score_thresh = 0.1
else:
    model.head.update(num_classes=4, prior_offset=2.0, prior_prob=0.2)
optimizer.lr = 1e-6
train.update(init_checkpoint="", device="cpu", seed=0, output_dir={str(tmp_path)!r})
""")
    command = ["train", "--config-file", str(tmp_path / "mine.py"), "--resume"]
    assert main([*command, "train.max_iter=1"]) == 0
    assert main([*command, "train.max_iter=2"]) == 0
    assert torch.load(tmp_path / "model_final.pth")["iteration"] == 1
    figures = json.loads((tmp_path / "metrics.json").read_text().splitlines()[-1])
    assert "bbox/AP" in figures
    assert ("uncertainty/matched" if "uad" in name else "corner_cases/fn") in figures
    if "uad" not in name:
        assert main([*command, "--eval-only", "model.num_samples=3"]) == 0
        table, made_by = read_table(tmp_path / "inference/scenes/objects.parquet")
        assert all(table["in_training"].to_pylist()) and len(table)
        assert made_by["MODEL.MC_DROPOUT.NUM_SAMPLES"] == 3
        assert made_by["dataloader.test.mapper"]["augmentations"][0]["short_edge_length"] == 48


def test_a_users_module_and_inheriting_yaml(settings, scenes, tmp_path, monkeypatch, capsys):
    (tmp_path / "my_plugin.py").write_text(f"""
from detectron2.data.datasets import register_coco_instances
from cornercase_d2 import POSTPROCESSOR_REGISTRY, ClusterPostprocessor

register_coco_instances("mine", {{}}, {scenes[1]!r}, {scenes[2]!r})

def add_my_config(cfg):
    cfg.MODEL.KEEP = 9

@POSTPROCESSOR_REGISTRY.register()
def keep_few(cfg):
    return lambda samples: ClusterPostprocessor()(samples)[: cfg.MODEL.KEEP]
""")
    base = f"_BASE_: {ROOT}/configs/demo.yaml\r\nMODEL: {{KEEP: 2}}\r\n"
    (tmp_path / "my.yaml").write_text(base + "CORNER_CASE: {POSTPROCESSOR: keep_few}", "utf-8-sig")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    settings["DATASETS.TEST"] = ["mine"]
    words = ["--config-file", "my.yaml", "--eval-only", *map(str, flat(settings))]
    assert main(["train", *words]) == 2
    assert main(["train", "--import", "typo", *words]) == 2
    assert "Can't --import typo" in capsys.readouterr().err
    assert main(["train", "--import", "my_plugin", *words]) == 0
    assert pd.read_parquet(objects_file(settings)).image_id.value_counts().max() == 2


def test_the_requirements_leave_pillow_alone_and_name_the_video_decoder():
    names = {re.match(r"[\w-]+", x)[0]: x for x in metadata.requires("cornercase-d2")}
    assert "av" in names and ">" not in names["pillow"]


UNCHANGED = """
import logging, sys, torch
import detectron2.engine, detectron2.evaluation, detectron2.modeling
from detectron2.config import get_cfg

def state():
    modules = {n: dict(vars(m)) for n, m in sys.modules.items() if n in names}
    classes = {c: dict(vars(c)) for m in modules.values() for c in m.values()
               if isinstance(c, type) and c.__module__.startswith("detectron2")}
    settings = [get_cfg().dump(), torch.get_rng_state().tolist(), logging.root.handlers[:]]
    return settings, {**modules, **classes}

names = {name for name in sys.modules if name.startswith("detectron2")}
settings, members = state()
import cornercase_d2, uad_d2
new_settings, new_members = state()
assert settings == new_settings
assert all(new_members[owner][key] is x for owner, own in members.items() for key, x in own.items())
"""


def test_importing_changes_nothing_of_detectron2():
    assert subprocess.run([sys.executable, "-c", UNCHANGED]).returncode == 0


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    leave = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "output", "datasets")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=leave)
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-build-isolation"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, copy], check=True)
        [package] = tmp_path.glob("*.whl")
    else:
        if not shutil.which("git"):
            pytest.skip("needs git")
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in ["init"], ["add", "."], [*who, "commit", "-m", "Copy"]:
            subprocess.run(["git", *step], cwd=copy, check=True)
        package = f"git+{copy.as_uri()}"
    subprocess.run([*pip, "install", *offline, "--target", site, package], check=True)
    shutil.rmtree(copy)

    def shipped(folder):
        return sorted(
            path.relative_to(folder)
            for kind in ("yaml", "py")
            for path in folder.rglob(f"*.{kind}")
        )

    assert shipped(site / "cornercase_d2/configs") == shipped(ROOT / "configs")
    paths = os.pathsep.join([str(site), os.getenv("PYTHONPATH", "")])
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": paths}, "check": True}
    code = """import uad_d2; from cornercase_d2.config import find_config
print(uad_d2.__file__, find_config("COCO/nms_off_R_50_FPN.yaml"), sep="\\n")"""
    found = subprocess.run(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, **options
    )
    assert [line.startswith(str(site)) for line in found.stdout.splitlines()] == [True, True]
    demo = ["demo", "--scenes", "6", "SOLVER.MAX_ITER", "10", "CORNER_CASE.SCORE_THRESH", "0.05"]
    subprocess.run([site / "bin/cornercase", *demo], **options)
    assert (tmp_path / "output/demo/report.html").exists()
