"""A small UAD and labelled inputs for it."""

import torch
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances
from support import config

SMALL = "UAD/uad_R_18_small.yaml"


def small_model(settings=None, file=SMALL):
    torch.manual_seed(0)
    return build_model(config(file, {"MODEL.UAD.NUM_CLASSES": 3, **(settings or {})}))


def objects(boxes, classes=None, size=(96, 128)):
    classes = [0] * len(boxes) if classes is None else classes
    return Instances(
        size,
        gt_boxes=Boxes(torch.tensor(boxes, dtype=torch.float32)),
        gt_classes=torch.tensor(classes, dtype=torch.int64),
    )


def image(boxes=((10, 12, 70, 60),), seed=0, size=(96, 128)):
    pixels = torch.rand(3, *size, generator=torch.Generator().manual_seed(seed)) * 255
    return {"image": pixels, "instances": objects(boxes, size=size)}


def gradients(model, batch):
    """By name, for the sum of the losses; None for a trainable parameter that gets none."""
    model.train().zero_grad()
    losses = model(batch)
    assert all(loss.isfinite() for loss in losses.values())
    sum(losses.values()).backward()
    return {name: x.grad for name, x in model.named_parameters() if x.requires_grad}


def assert_all_finite(gradients):
    assert [name for name, x in gradients.items() if x is None or not x.isfinite().all()] == []
