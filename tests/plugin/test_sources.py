import numpy as np
import pandas as pd
import pytest
import torch
from detectron2.modeling import build_model
from support import (
    assert_same_instances,
    config,
    model_with,
    objects_file,
    scene,
    selected,
    stock_model,
    train_net,
)

from cornercase.cli import main
from cornercase.method.candidates import SUPPORT, Candidates, measure_support
from cornercase.store.table import INTERVAL_COLUMNS
from cornercase_d2 import CRITERIA, ClusterPostprocessor, InputError, Samples, read_table
from cornercase_d2.engine import Trainer

UAD_CONFIG = "UAD/uad_R_18_small.yaml"
UAD = {
    "MODEL.UAD.NUM_CLASSES": 4,
    "MODEL.UAD.NUM_CONVS": 1,
    "MODEL.UAD.PRIOR_PROB": 0.2,
    "INPUT.MIN_SIZE_TEST": 64,
    "CORNER_CASE.SCORE_THRESH": 0.21,
}
NO_DROPOUT = {"MODEL.MC_DROPOUT.RATE": 0.0, "MODEL.MC_DROPOUT.NUM_SAMPLES": 1}


def test_gaussians_add_their_variance_to_the_candidates():
    boxes = np.array([[10, 10, 110, 60], [14, 10, 110, 60]], np.float32)
    probs, std = np.array([[0.9, 0.1]] * 2), np.array([[3, 1, 0, 99]] * 2)
    zeros = np.zeros(2, np.int64)
    samples = Samples(boxes, probs, zeros, zeros, 1, (200, 200), after_nms=False, box_std=std)
    found = ClusterPostprocessor()(samples)
    assert found.pred_boxes.tensor.tolist() == [[12, 10, 110, 60]]
    assert found.num_samples.tolist() == [2]
    # The last deviation is capped at half the height.
    expected = np.sqrt(np.array([9 + 4, 1, 0, 625]) * 16 / 15) / [98, 50, 98, 50]
    np.testing.assert_allclose(found.criteria[0, 4:8], expected, rtol=1e-5)


def test_uad_keeps_its_detections_and_gains_clusters():
    cfg = config(UAD_CONFIG, UAD)
    plain, ours = build_model(cfg).eval(), Trainer.build_model(cfg).eval()
    ours.load_state_dict(plain.state_dict())
    with torch.no_grad():
        [expected], [found] = plain([scene(0)]), ours([scene(0)])
    assert_same_instances(expected["instances"], found["instances"])
    assert found["clusters"].criteria.shape[1] == 14
    assert found["clusters"].scores[0] == pytest.approx(expected["instances"].scores[0] ** 2)
    samples = ours.sample(scene(0))
    best = samples.scores.argmax()
    np.testing.assert_allclose(samples.box_std[best], expected["instances"].box_std[0], rtol=1e-5)
    np.testing.assert_allclose(
        samples.boxes[best], expected["instances"].pred_boxes.tensor[0], atol=1e-3
    )


@pytest.mark.parametrize("file", [UAD_CONFIG, "UAD/fcos_R_18_small.yaml"])
def test_the_commands_work_on_uad(settings, drives, mine, tmp_path, file):
    own = UAD | {"MODEL.WEIGHTS": tmp_path / "uad.pth"}
    own["CORNER_CASE.SCORE_THRESH"] = 0.21 if file == UAD_CONFIG else 0.1
    torch.save({"model": build_model(config(file, UAD)).state_dict()}, own["MODEL.WEIGHTS"])
    settings |= own | {"DATASETS.TRAIN": []}
    assert train_net(settings, "--eval-only", "--config-file", file) == 0
    objects = pd.read_parquet(objects_file(settings))
    assert objects[list(CRITERIA[:14])].notna().all(axis=None) and objects.js.isna().all()
    decision = tmp_path / "decision.json"
    assert main(["fit", str(objects_file(settings)), "--output", str(decision)]) == 0
    assert mine(drives, "--config-file", file, "--decision", decision, "--budget", 2, **own) == 0
    assert len(selected(tmp_path / "run")) == 2
    assert main(["export", str(tmp_path / "run"), "--output", str(tmp_path / "bundle")]) == 0


def test_an_ensemble_is_its_members(tmp_path):
    members = [stock_model().state_dict() for _ in range(2)]
    torch.save({"model": members[1]}, tmp_path / "second.pth")
    own = {
        "MODEL.META_ARCHITECTURE": "EnsembleRCNN",
        "MODEL.ENSEMBLE.WEIGHTS": [f"{tmp_path}/second.pth"],
    }
    ensemble = model_with(members[0], settings=own)
    samples = ensemble.sample(scene(0))
    order = np.random.default_rng(0).permutation(len(samples))
    masks = samples.predict_masks(order)[np.argsort(order)]
    for number, weights in enumerate(members):
        model, rows = model_with(weights, settings=NO_DROPOUT), samples.repetitions == number
        alone = model.sample(scene(0))
        np.testing.assert_allclose(samples.boxes[rows], alone.boxes, atol=1e-3)
        torch.testing.assert_close(
            masks[rows], alone.predict_masks(np.arange(len(alone))), atol=1e-3, rtol=0
        )
    assert ensemble.provenance()["MODEL.ENSEMBLE.WEIGHTS"] == [model.provenance()["weights_sha256"]]
    assert ensemble([scene(0)])[0]["instances"].criteria.shape[1] == 26
    assert next(ensemble.double()._others[0].parameters()).dtype == torch.float64
    with pytest.raises(InputError, match="MODEL.ENSEMBLE.WEIGHTS"):  # noqa: RUF043
        build_model(config(settings=own | {"MODEL.ENSEMBLE.WEIGHTS": []}))


def test_support_by_hand():
    boxes = np.array([[0, 0, 10, 10], [0, 0, 10, 6], [0, 0, 3, 3], [50, 50, 60, 60.0]])
    probs = np.array([[0.8, 0, 0.2], [0.4, 0.4, 0.2], [0.3, 0, 0.7], [0.9, 0, 0.1]])
    found = Candidates(boxes, probs, boxes + [0, 0, 0, 10], np.array([0, 9, 9, 9.0]))  # noqa: RUF005
    values = dict(zip(SUPPORT, measure_support(boxes[:1], np.array([0]), found)[0], strict=True))
    assert values["support"] == pytest.approx(np.log(2.2))
    assert values["tight_support"] == pytest.approx(np.log(1.8))
    assert values["candidate_iou"] == pytest.approx((0.8 + 0.4 * 0.6) / 1.2)
    assert values["candidate_purity"] == pytest.approx(0.75)
    assert (values["part_prob"], values["whole_prob"], values["proposal_iou"]) == (0.3, 0, 0.625)


def test_the_chance_of_a_tp_as_the_score(settings, decision_file, weights_file):
    own = {"CORNER_CASE.DECISION": str(decision_file)}
    weights = torch.load(weights_file)["model"]
    plain, rescored = (
        model_with(weights, settings=own | {"CORNER_CASE.SCORE": x})([scene(0)])[0]["instances"]
        for x in ("detector", "p_tp")
    )
    assert rescored.scores.tolist() == sorted(plain.category_probs[:, 0].tolist(), reverse=True)
    assert sorted(rescored.detector_scores.tolist(), reverse=True) == plain.scores.tolist()
    assert rescored.box_intervals.shape == (len(plain), 4, 2)

    tables = []
    for score in "detector", "p_tp":
        assert train_net(settings | own | {"CORNER_CASE.SCORE": score}, "--eval-only") == 0
        objects = read_table(objects_file(settings))[0].to_pandas()
        columns = ["score", "stronger_iou", "p_tp", *INTERVAL_COLUMNS]
        tables.append(objects.sort_values(["image_id", "score", "x1"], ignore_index=True)[columns])
    pd.testing.assert_frame_equal(*tables)
    with pytest.raises(InputError, match="needs CORNER_CASE"):
        build_model(config(settings={"CORNER_CASE.SCORE": "p_tp"}))
