"""Detectron2's own configs, made small, with no key of ours in them."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from detectron2.config import configurable
from detectron2.layers import batched_nms
from detectron2.modeling import META_ARCH_REGISTRY, GeneralizedRCNN, RetinaNet
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from support import cornercase, edited, flat, save_scene, scene, selected, using
from test_rcnn import FPN, NO_DROPOUT, SMALL, predict

from cornercase_d2 import CRITERIA, InputError, engine, read_table
from cornercase_d2.engine.classes import class_count
from cornercase_d2.engine.sampling_models import sampling_experiment
from cornercase_d2.modeling import Sampler

TINY = {
    "MODEL.DEVICE": "cpu",
    "MODEL.RESNETS.DEPTH": 18,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 64,
    "MODEL.RESNETS.STEM_OUT_CHANNELS": 32,
    "MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0.3,
    "MODEL.ROI_KEYPOINT_HEAD.CONV_DIMS": [8],
    "MODEL.SEM_SEG_HEAD.CONVS_DIM": 32,
    "MODEL.RETINANET.NUM_CLASSES": 4,
    "MODEL.RETINANET.NUM_CONVS": 1,
    "INPUT.MIN_SIZE_TEST": 64,
    "DATALOADER.NUM_WORKERS": 0,
}
# Only the deeper ResNets can be dilated, or lend their last stage to the ROI heads.
BOTTLENECKS = {"MODEL.RESNETS.DEPTH": 50, **SMALL, "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 4}
TINY_LAZY = """
from detectron2.config import LazyCall as L, LazyConfig
from detectron2.layers import ShapeSpec
from detectron2.modeling.backbone.resnet import BasicBlock, ResNet

globals().update(LazyConfig.load({file!r}))
model.backbone.bottom_up.stages = [
    L(ResNet.make_stage)(
        block_class=BasicBlock, num_blocks=1, in_channels=a, out_channels=b, stride=x, norm="GN"
    )
    for a, b, x in [(64, 64, 1), (64, 32, 2), (32, 64, 2), (64, 32, 2)]
]
model.pixel_std = [60.0] * 3
if "roi_heads" in model:
    model.proposal_generator.post_nms_topk = [20, 20]
    model.roi_heads.num_classes = 4
    model.roi_heads.box_head.fc_dims = [32]
    model.roi_heads.box_predictor.input_shape = L(ShapeSpec)(channels=32)
    model.roi_heads.mask_head.conv_dims = [8]
else:
    model.num_classes = 4
    model.head.conv_dims = [64]
dataloader.test.mapper.augmentations[0].short_edge_length = 64
"""
MASK_RCNN = "COCO-InstanceSegmentation/mask_rcnn_R_50_{}_1x.{}"
FILES = {
    "fpn": MASK_RCNN.format("FPN", "yaml"),
    "c4": MASK_RCNN.format("C4", "yaml"),
    "dc5": MASK_RCNN.format("DC5", "yaml"),
    "cascade": "Misc/cascade_mask_rcnn_R_50_FPN_1x.yaml",
    "panoptic": "COCO-PanopticSegmentation/panoptic_fpn_R_50_1x.yaml",
    "keypoint": "COCO-Keypoints/keypoint_rcnn_R_50_FPN_1x.yaml",
    "retinanet": "COCO-Detection/retinanet_R_50_FPN_1x.yaml",
    "lazy-fcos": "COCO-Detection/fcos_R_50_FPN_1x.py",
    "lazy-mask": MASK_RCNN.format("FPN", "py"),
    "lazy-panoptic": "COCO-PanopticSegmentation/panoptic_fpn_R_50_1x.py",
}
DENSE = {"retinanet": "SamplingRetinaNet", "lazy-fcos": "SamplingFCOS"}


class Stock:
    """A family's config, with random weights that give varied detections."""

    def __init__(self, name, zoo, folder):
        self.name, self.file, self.weights = name, zoo / FILES[name], folder / "model.pth"
        if self.file.suffix == ".py":
            (folder / "tiny.py").write_text(TINY_LAZY.format(file=str(self.file)))
            self.file = folder / "tiny.py"
        torch.manual_seed(0)
        cfg, trainer, _ = self.experiment()
        self.model = steer(trainer.build_model(cfg).eval())
        torch.save({"model": self.model.state_dict()}, self.weights)

    def opts(self, settings=None):
        if self.file.suffix == ".py":
            own = {"train.device": "cpu", "train.init_checkpoint": self.weights}
            return [f"{key}={value}" for key, value in (own | (settings or {})).items()]
        own = FPN | TINY | (BOTTLENECKS if self.name in ("c4", "dc5") else {})
        return list(map(str, flat(own | {"MODEL.WEIGHTS": self.weights} | (settings or {}))))

    def experiment(self, settings=None):
        return engine.load_experiment(str(self.file), self.opts(settings))

    def sampler(self, settings=None):
        cfg, trainer, _ = sampling_experiment(self.experiment(settings))
        return engine.trained_model(cfg, trainer=trainer)


def steer(model):
    """`support.steer` for any family: in one pass, each predictor is scaled where it first runs."""
    spreads, hooks = {"cls_score": 1.5, "bbox_pred": 0.5, "anchor_deltas": 0.1, "ctrness": 1}, {}

    def rescale(layer, inputs, output):
        hook, spread = hooks.pop(layer)
        hook.remove()
        layer.weight.data *= spread / output.std()
        return layer(*inputs)

    for name, layer in model.named_modules():
        if spread := spreads.get(name.rpartition(".")[2]):
            hooks[layer] = layer.register_forward_hook(rescale), spread
    if hasattr(getattr(model, "head", None), "ctrness"):
        # FCOS predicts distances, and only long ones make neighbours overlap.
        model.head.bbox_pred.bias.data += 4
    predict(model, scene(0))
    return model


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    # A checkout of Detectron2 that comes first on the path has no configs in its package.
    zoos = [x for x in (Path(x, "detectron2/model_zoo/configs") for x in sys.path) if x.is_dir()]
    if not zoos:
        pytest.skip("needs Detectron2's own configs")
    made = {}

    def get(name):
        if name not in made:
            made[name] = Stock(name, zoos[0], tmp_path_factory.mktemp(name))
        return made[name]

    return get


def assert_same_detections(boxes, scores, classes, expected):
    assert len(boxes) == len(expected) > 0
    np.testing.assert_allclose(boxes, expected.pred_boxes.tensor, atol=1e-2)
    np.testing.assert_allclose(scores, expected.scores, atol=1e-4)
    np.testing.assert_array_equal(classes, expected.pred_classes)


@pytest.mark.parametrize("name", FILES)
def test_a_stock_config_is_mined_as_it_is(family, name, tmp_path, capsys):
    stock, run = family(name), tmp_path / "run"
    save_scene(tmp_path / "images/a.png", 0)
    words = ["--output", run, "--budget", 1, "--config-file", stock.file, *stock.opts()]
    assert cornercase("mine", tmp_path / "images", *words) == 0
    source = "its candidates before NMS" if name in DENSE else "MC-Dropout"
    assert capsys.readouterr().err.count(f"Sampling this stock model with {source}.") == 1
    table, made_by = read_table(run / "objects.parquet")
    assert made_by["MODEL.META_ARCHITECTURE"] == DENSE.get(name, "MCDropoutRCNN")
    criteria = table.to_pandas()[list(CRITERIA)].dropna(axis=1)
    assert len(criteria) and criteria.shape[1] == (14 if name in (*DENSE, "keypoint") else 26)
    assert criteria.box_x1_std.max() > 0
    assert len(selected(run)) == 1
    assert class_count(stock.experiment().cfg) == 4
    if name in DENSE:
        assert cornercase("export", run, "--output", tmp_path / "bundle") == 0


@pytest.mark.parametrize("name", ["dc5", "cascade", "panoptic", "keypoint"])
def test_without_dropout_an_rcnn_gives_its_stock_detections(family, name):
    [expected] = predict(family(name).model, scene(0))
    samples = family(name).sampler(NO_DROPOUT).sample(scene(0))
    assert_same_detections(samples.boxes, samples.scores, samples.classes, expected)


def test_the_other_sources_of_a_cascade(family):
    stock = family("cascade")
    members = {"MODEL.ENSEMBLE.WEIGHTS": [str(stock.weights)]}
    samples = stock.sampler({"MODEL.META_ARCHITECTURE": "EnsembleRCNN", **members}).sample(scene(0))
    second = (x[samples.repetitions == 1] for x in (samples.boxes, samples.scores, samples.classes))
    assert_same_detections(*second, *predict(stock.model, scene(0)))

    cfg = stock.experiment({"MODEL.ROI_HEADS.NMS_THRESH_TEST": 1.0}).cfg
    samples = stock.sampler({"MODEL.META_ARCHITECTURE": "NMSOffRCNN"}).sample(scene(0))
    order = np.argsort(-samples.scores)
    ordered = (x[order] for x in (samples.boxes, samples.scores, samples.classes))
    assert_same_detections(*ordered, *predict(engine.trained_model(cfg), scene(0)))


def test_a_cascade_drops_out_in_every_stage(family, monkeypatch):
    model, inputs = family("cascade").sampler({"MODEL.MASK_ON": False}), []
    for predictor in model.roi_heads.box_predictor:
        predictor.cls_score.register_forward_pre_hook(lambda _, given: inputs.append(given[0]))
    model.sample(scene(0))
    silent = [(x == 0).float().mean().item() for x in inputs]
    for plain, dropped in zip(silent[:3], silent[3:], strict=True):
        assert 1 - dropped == pytest.approx(0.8 * (1 - plain), abs=0.04)

    rates = []
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda x, rate, _: rates.append(rate) or x)
    with EventStorage():
        assert "loss_cls_stage2" in model.train()([scene(0)])
    assert rates == [0.2] * 6


def test_a_cascade_without_proposals_or_with_broken_boxes(family):
    model = family("cascade").sampler({"MODEL.PROPOSAL_GENERATOR.MIN_SIZE": 999})
    assert len(model.sample(scene(0))) == 0
    model = family("cascade").sampler({"MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": 2})
    model.roi_heads.box_predictor[0].bbox_pred.bias.data += torch.nan
    assert len(model.sample(scene(0))) == 0


@pytest.mark.parametrize("source", ["MCDropoutRCNN", "NMSOffRCNN", "EnsembleRCNN"])
def test_keypoints_are_the_stock_heads_on_the_clusters_boxes(family, source):
    stock, image = family("keypoint"), scene(0)
    own = {"MODEL.META_ARCHITECTURE": source, "MODEL.ENSEMBLE.WEIGHTS": [str(stock.weights)]}
    [found] = predict(stock.sampler(own), image)
    height, width = image["image"].shape[1:]
    boxes = Boxes(found.pred_boxes.tensor * torch.tensor([width / 250, height / 120] * 2))
    given = Instances((height, width), pred_boxes=boxes, pred_classes=found.pred_classes)
    with torch.no_grad():
        expected = stock.model.inference([image], [given])[0]["instances"]
    assert len(found) > 0
    torch.testing.assert_close(found.pred_keypoints, expected.pred_keypoints, atol=1e-3, rtol=0)
    [nothing] = predict(stock.sampler(own | {"CORNER_CASE.SCORE_THRESH": 0.99999}), image)
    assert nothing.pred_keypoints.shape == (0, 17, 3)


def test_a_sampled_keypoint_model_is_evaluated(family, scenes, tmp_path):
    def add_keypoints(file):
        for one in file["annotations"]:
            one |= {"keypoints": [*one["bbox"][:2], 2] * 17, "num_keypoints": 17}

    own = {"MODEL.META_ARCHITECTURE": "MCDropoutRCNN", "OUTPUT_DIR": tmp_path}
    cfg = family("keypoint").experiment(own | using(edited(scenes, tmp_path, add_keypoints))).cfg
    assert {"bbox", "keypoints"} <= engine.evaluate(cfg).keys()
    assert len(pd.read_parquet(tmp_path / "inference/edited/objects.parquet")) > 0


@pytest.mark.parametrize("name", DENSE)
def test_a_dense_detectors_candidates_hold_its_stock_detections(family, name):
    stock, model = family(name).model, family(name).sampler()
    image = {"image": scene(0)["image"]}
    samples = model.sample(image)
    assert not samples.after_nms and samples.embed().shape == (64,)
    np.testing.assert_allclose(samples.probs[:, -1], 1 - samples.scores, atol=1e-6)
    assert len(samples.candidates.boxes) > len(samples) and samples.scores.min() > 0.3

    # Each detection is a candidate, with its score under its class.
    [expected] = predict(stock, image)
    expected, candidates = expected[expected.scores > 0.3], samples.candidates
    gaps = np.abs(expected.pred_boxes.tensor.numpy()[:, None] - candidates.boxes).sum(2)
    gaps += np.abs(candidates.probs[:, expected.pred_classes].T - expected.scores.numpy()[:, None])
    assert len(expected) > 3 and gaps.min(1).max() < 1e-3
    boxes, scores, classes = map(torch.tensor, (samples.boxes, samples.scores, samples.classes))
    best = batched_nms(boxes, scores, classes, stock.test_nms_thresh)[:1]
    assert_same_detections(boxes[best], scores[best], classes[best], expected[:1])

    model.test_topk_candidates = 2
    assert len(model.sample(image).candidates.boxes) <= 2 * len(model.head_in_features)
    assert model.provenance()["MODEL.RETINANET.TOPK_CANDIDATES_TEST"] == 2
    model.test_score_thresh = 1
    assert predict(model, image)[0].criteria.shape == (0, 14)
    with EventStorage():
        assert model.train()([scene(0)])
    model.pixel_std *= 0
    with pytest.raises(InputError, match="NaN"):
        model.eval().sample(image)


@META_ARCH_REGISTRY.register()
class OwnForward(GeneralizedRCNN):
    def inference(self, batched_inputs):
        return super().inference(batched_inputs[::-1])


@META_ARCH_REGISTRY.register()
class OwnConstructor(GeneralizedRCNN):
    def __init__(self, cfg):
        super().__init__(**self.from_config(cfg))


@META_ARCH_REGISTRY.register()
class OwnPixels(RetinaNet):
    @configurable
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def preprocess_image(self, batched_inputs):
        return super().preprocess_image([{"image": 255 - x["image"]} for x in batched_inputs])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("fpn", {"MODEL.META_ARCHITECTURE": "NMSOffRCNN"}),
        ("fpn", {"MODEL.META_ARCHITECTURE": "UAD"}),
        ("fpn", {"MODEL.META_ARCHITECTURE": "ProposalNetwork"}),
        ("fpn", {"MODEL.META_ARCHITECTURE": "OwnForward"}),
        ("fpn", {"MODEL.META_ARCHITECTURE": "OwnConstructor"}),
        ("fpn", {"MODEL.ROI_HEADS.NAME": "OwnROIHeads"}),
        ("lazy-mask", {"model._target_": "cornercase_d2.NMSOffRCNN"}),
        ("lazy-mask", {"model.roi_heads._target_": "test_rcnn.OwnROIHeads"}),
    ],
)
def test_an_experiment_that_samples_or_cannot_is_left_alone(family, name, settings, capsys):
    experiment = family(name).experiment(settings)
    assert sampling_experiment(experiment) is experiment
    assert "Sampling" not in capsys.readouterr().err


def test_a_box_head_of_ones_own_gets_nms_off(family, capsys):
    model = family("fpn").sampler({"MODEL.ROI_BOX_HEAD.NAME": "ResidualHead"})
    assert not model.sample(scene(0)).after_nms
    assert "with NMS off" in capsys.readouterr().err


def test_a_subclass_keeps_what_it_overrides(family):
    stock, own = family("retinanet"), {"MODEL.META_ARCHITECTURE": "OwnPixels"}
    [expected] = predict(engine.trained_model(stock.experiment(own).cfg), scene(0))
    best = stock.sampler(own).sample(scene(0)).scores.max()
    assert best == pytest.approx(expected.scores[0].item())
    assert best != pytest.approx(stock.sampler().sample(scene(0)).scores.max())


@pytest.mark.parametrize("name", ["cascade", "retinanet", "lazy-fcos", "lazy-panoptic"])
def test_the_given_experiment_still_builds_the_stock_model(family, name):
    experiment = family(name).experiment()
    assert sampling_experiment(experiment) is not experiment
    assert not isinstance(experiment.trainer.build_model(experiment.cfg), Sampler)


def test_a_lazy_config_of_another_kind(family):
    stock = family("lazy-mask")
    for settings in (
        {"model._target_": "torch.nn.Identity"},
        {"model.roi_heads.num_classes": "null"},
    ):
        assert class_count(stock.experiment(settings).cfg) is None
    with pytest.raises(InputError, match="Can't import"):
        stock.experiment({"model._target_": "nowhere.Model"})
