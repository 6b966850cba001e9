"""The evaluation runs behind corner_cases.py: each source of samples on val and test."""

import argparse
import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from detectron2.config import CfgNode
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from running import cornercase, settings_for, train_net

from cornercase_d2 import read_table
from cornercase_d2.engine import load_config

SPLITS = ("val", "test", "val_masks", "test_masks")
ARCHITECTURE = "MODEL.META_ARCHITECTURE"
MC = {ARCHITECTURE: "MCDropoutRCNN"}
MC_100 = {**MC, "MODEL.MC_DROPOUT.NUM_SAMPLES": 100}
_FINE_TUNING = {
    "DATASETS.TRAIN": ["train", "train_masks"],
    "SOLVER.MAX_ITER": 600,
    "SOLVER.IMS_PER_BATCH": 4,
    "SOLVER.BASE_LR": 0.002,
    "SOLVER.LR_SCHEDULER_NAME": "WarmupCosineLR",
    "SOLVER.WARMUP_ITERS": 50,
    "SOLVER.CHECKPOINT_PERIOD": 200,
    "SOLVER.AMP.ENABLED": True,
    "SEED": 0,
}
_TRAININGS = {"with_dropout": "MCDropoutRCNN", "without_dropout": "GeneralizedRCNN"}


class Runs:
    """Each run's config and settings, and what it wrote."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        tuned = {name: args.output / f"training_{name}/model_final.pth" for name in _TRAININGS}
        earlier = [str(tuned["without_dropout"].with_stem(f"model_{n:07}")) for n in (199, 399)]
        classes = len(json.loads((args.data / "val.json").read_bytes())["categories"])
        uad = {"MODEL.WEIGHTS": args.uad_weights, "MODEL.UAD.NUM_CLASSES": classes}
        ensemble = {"MODEL.WEIGHTS": tuned["without_dropout"], "MODEL.ENSEMBLE.WEIGHTS": earlier}
        both = SPLITS[:2]
        self.plans: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
            "mc10": (SPLITS, MC),
            "nms_off": (SPLITS, {ARCHITECTURE: "NMSOffRCNN"}),
            "uad": (both, {ARCHITECTURE: "SamplingUAD", **uad, "DATASETS.TRAIN": []}),
            "mc100": (SPLITS, MC_100),
            "ensemble": (both, {ARCHITECTURE: "EnsembleRCNN", **ensemble}),
            **{f"mc10_{x}": (both, {**MC, "MODEL.WEIGHTS": path}) for x, path in tuned.items()},
            "mc10_bgm": (both, {**MC, "CORNER_CASE.CLUSTERING": "bgm"}),
            "mc10_unpruned": (both, {**MC, "MODEL.MC_DROPOUT.PRUNE": 0}),
            "mc10_pruned": (both, {ARCHITECTURE: "PrunedAfterwards", "MODEL.MC_DROPOUT.PRUNE": 0}),
            "mc100_all_masks": (SPLITS[2:], {**MC_100, "CORNER_CASE.MAX_MASKS": 0}),
            "stock": (("test",), {"MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0.3}),
        }

    def config(self, run: str) -> str:
        own = self._args.weights.with_suffix(".yaml")
        return "UAD/uad_R_18_small.yaml" if run.startswith("uad") else str(own)

    def config_of(self, run: str) -> CfgNode:
        return load_config(
            self.config(run), list(map(str, settings_for(self._args, (), self.plans[run][1])))
        )

    def make_all(self) -> None:
        with ThreadPoolExecutor(self._args.jobs) as pool:
            list(pool.map(self._fine_tune, _TRAININGS))
            list(pool.map(self._evaluate, list(self.plans)))
            list(pool.map(self._rescore, ["mc10", "nms_off", "mc100"]))

    def _fine_tune(self, name: str) -> None:
        folder = self._args.output / f"training_{name}"
        if not (folder / "model_final.pth").exists():
            settings = {**_FINE_TUNING, ARCHITECTURE: _TRAININGS[name], "OUTPUT_DIR": folder}
            flags = ["--resume", "--config-file", self.config(name)]
            train_net(self._args, flags, ["train", "train_masks"], settings)

    def _evaluate(self, run: str) -> None:
        splits, settings = self.plans[run]
        if not self.file(run, splits[-1], "coco_instances_results.json").exists():
            own = {"DATASETS.TEST": splits, "OUTPUT_DIR": self._args.output / run}
            flags = ["--eval-only", "--config-file", self.config(run)]
            flags += ["--import", str(Path(__file__).with_name("paired_pruning.py"))]
            train_net(self._args, flags, splits, settings | own)

    def _rescore(self, run: str) -> None:
        """The run on test again, with P(TP) as the score."""
        decision = self._args.output / run / "decision.json"
        cornercase("fit", self.file(run, "val"), "--output", decision)
        own = {"CORNER_CASE.DECISION": decision, "CORNER_CASE.SCORE": "p_tp"}
        self.plans[f"{run}_p_tp"] = (("test",), self.plans[run][1] | own)
        self._evaluate(f"{run}_p_tp")

    def file(self, run: str, split: str, name: str = "objects.parquet") -> Path:
        return self._args.output / run / "inference" / split / name

    def table(self, run: str, split: str) -> pa.Table:
        """The rows that have a category."""
        table = read_table(self.file(run, split))[0]
        return table.filter(table["category"].is_valid())

    def results(self, run: str, split: str) -> tuple[COCO, COCO]:
        results = json.loads(self.file(run, split, "coco_instances_results.json").read_bytes())
        with redirect_stdout(io.StringIO()):
            truth = COCO(self._args.data / f"{split}.json")
            return truth, truth.loadRes(results)

    def coco_ap(self, run: str, split: str, kind: str = "bbox") -> np.ndarray:
        """AP and AP50, in percent."""
        evaluation = COCOeval(*self.results(run, split), kind)
        with redirect_stdout(io.StringIO()):
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        return 100 * evaluation.stats[:2]
