import json
import math
import sys

import numpy as np
import pytest
from PIL import Image
from tiny_detectors import save_detector

from cornercase.errors import InputError
from cornercase.sources.models import Model
from cornercase.sources.protocol import ImageInput

transformers = pytest.importorskip("transformers")

NAMES = ["car", "bus", "dog"]
PIXELS = np.random.default_rng(0).integers(0, 255, (60, 100, 3), np.uint8)
IMAGE = ImageInput("a.png", 1, (60, 100), Image.fromarray(PIXELS))


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    return save_detector(tmp_path_factory.mktemp("detr"), NAMES)


def detect(name, image=IMAGE, **settings):
    source = Model(name=name, **{"min_score": 0, **settings}).load()
    return source.sample([source.prepare(image)])[0]


@pytest.mark.parametrize("kind", ["Detr", "ConditionalDetr"])
def test_detections_are_those_of_the_library(tmp_path, kind):
    samples = detect(save_detector(tmp_path, NAMES, kind))
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    network = transformers.AutoModelForObjectDetection.from_pretrained(tmp_path)
    output = network(**processor(IMAGE.picture, return_tensors="pt"))
    [found] = processor.post_process_object_detection(output, 0, [IMAGE.size])
    boxes = found["boxes"].detach().numpy().clip(0, [100, 60] * 2)
    expected = np.column_stack([boxes, found["scores"].detach(), found["labels"]])
    assert len(samples) == 8 and samples.is_one_pass and samples.has_probs
    for row in np.column_stack([samples.boxes, samples.scores, samples.classes]):
        assert np.abs(expected - row).max(1).min() < 1e-3
    foreground = samples.probs[:, :-1].sum(1) if kind == "Detr" else samples.scores
    assert samples.probs[:, -1] == pytest.approx(1 - foreground)


def test_min_score(detr):
    scores = detect(detr).scores
    middle = float(np.median(scores))
    assert detect(detr, min_score=middle).scores.tolist() == scores[scores >= middle].tolist()
    assert detect(detr, min_score=1).probs.shape == (0, 4)


def test_classes_and_weights(detr, tmp_path):
    def description(name):
        return Model(name=name).load().description

    gaps = save_detector(tmp_path / "gaps", ["N/A", "bus", "bus"])
    assert description(gaps).classes == ["bus", "bus 2"]
    full = detect(detr).probs
    expected = np.column_stack([full[:, 1:3], full[:, 0] + full[:, 3]])
    assert detect(gaps).probs == pytest.approx(expected)
    assert description(gaps).weights == description(detr).weights
    other = description(save_detector(tmp_path / "other", ["LABEL_0", "LABEL_1"]))
    assert other.weights != description(detr).weights
    assert other.model_classes.names is other.trained_on is None


@pytest.mark.parametrize(
    ("size", "input_size", "scale", "shape"),
    [
        ({"shortest_edge": 60, "longest_edge": 200}, None, 2, (120, 200)),
        ({"shortest_edge": 60, "longest_edge": 200}, 150, 1, (90, 150)),
        ({"shortest_edge": 60, "longest_edge": 200}, 200, 0.5, (60, 100)),
        ({"height": 64, "width": 64}, 128, 0.8, (96, 96)),
    ],
)
def test_input_sizes(tmp_path, size, input_size, scale, shape):
    source = Model(name=save_detector(tmp_path, NAMES, size=size), input_size=input_size).load()
    assert source.prepare(IMAGE._replace(scale=scale)).tensors["pixel_values"].shape[2:] == shape


def test_boxes_of_a_padded_input(tmp_path):
    def centre(network):
        for values in network.bbox_predictor.parameters():
            values.zero_()

    sizes = {"size": {"max_height": 100, "max_width": 100}}
    sizes["pad_size"] = {"height": 100, "width": 100}
    samples = detect(save_detector(tmp_path, NAMES, change=centre, **sizes))
    assert samples.boxes[0] == pytest.approx([25, 25, 75, 60])


def test_augmented_passes_give_all_box_criteria(detr):
    source = Model(name=detr, min_score=0, augment=["flip", "1.25"]).load()
    [samples] = source.sample([source.prepare(IMAGE)])
    criteria = source.summarize(samples).criteria
    assert source.description.settings["repetitions"] == samples.num_repetitions == 3
    assert len(criteria) and np.isfinite(criteria).all()


def test_a_broken_model_gets_one_line(tmp_path):
    def diverge(network):
        network.class_labels_classifier.bias.fill_(math.nan)

    with pytest.raises(InputError, match="NaN"):
        detect(save_detector(tmp_path, NAMES, change=diverge))
    transformers.AutoModel.from_pretrained(tmp_path).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained detector"):
        detect(str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"^--model .* can't be loaded: .*\.$"):
        detect(str(tmp_path))
    with pytest.raises(InputError, match="not a folder"):
        detect(str(tmp_path / "none"))


def test_a_models_own_code_is_not_run(tmp_path):
    classes = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="custom code"):
        detect(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_bad_settings_and_images(detr, monkeypatch):
    with pytest.raises(InputError, match="--input-size"):
        detect(detr, input_size=0)
    with pytest.raises(InputError, match="--min-score"):
        detect(detr, min_score=30)
    with pytest.raises(InputError, match="can't resize"):
        detect(detr, ImageInput("line.png", 1, (1, 900), Image.new("RGB", (900, 1))))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"pip install 'cornercase-d2\[transformers\]'"):
        detect(detr)
