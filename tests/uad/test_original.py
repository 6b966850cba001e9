"""Our model against what the authors' code computes from the same weights."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from support import trained
from uad_support import objects

NAME = "uad_R_18_coco12"


@pytest.fixture(scope="module")
def model(shared):
    return trained(shared, NAME)


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / f"models/{NAME}.json").read_text())


@pytest.fixture(scope="module")
def batch(shared, expected):
    inputs = []
    for record in expected["images"]:
        pixels = np.array(
            Image.open(shared / "data/coco12/images" / record["file_name"]).convert("RGB")
        )
        labels = objects(record["gt_boxes"], record["gt_classes"], pixels.shape[:2])
        inputs.append({"image": torch.from_numpy(pixels).permute(2, 0, 1), "instances": labels})
    return inputs


def test_no_key_is_missing_or_unused(shared, model):
    assert torch.load(shared / f"models/{NAME}.pth")["model"].keys() == model.state_dict().keys()


def test_detections(model, batch, expected):
    for inputs, record in zip(batch, expected["images"], strict=True):
        with torch.no_grad():
            found = model.eval()([inputs])[0]["instances"][:10]
        assert found.pred_classes.tolist() == record["classes"]
        np.testing.assert_allclose(found.pred_boxes.tensor, record["boxes"], atol=1e-3)
        np.testing.assert_allclose(found.scores, record["scores"], atol=1e-4)
        np.testing.assert_allclose(found.certainty, record["certainty"], atol=1e-4)


def test_losses_and_gradients(model, batch, expected):
    losses = model.train()(batch)
    names = {"classification": "loss_cls", "box": "loss_box", "uncertainty": "loss_uncertainty"}
    assert losses.keys() == set(names.values())
    ours = {theirs: losses[name].item() for theirs, name in names.items()}
    assert ours == pytest.approx(expected["losses"], rel=1e-4)
    sum(losses.values()).backward()
    norms = {
        name: model.get_parameter(name).grad.norm().item() for name in expected["gradient_norms"]
    }
    assert norms == pytest.approx(expected["gradient_norms"], rel=1e-3)
