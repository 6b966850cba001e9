import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou, sigmoid_focal_loss
from uad_support import objects

from uad_d2.modeling import (
    Assigner,
    Criterion,
    Dirac,
    FocalLoss,
    Gaussian,
    General,
    QualityFocalLoss,
    UncertaintyFocalLoss,
    VarifocalLoss,
)
from uad_d2.modeling.grid import Grid
from uad_d2.modeling.positives import Positives, centerness, iou, iou_and_giou, uniform


def positive(error=0.0, s=0.25, overlap=0.6):
    targets = torch.full((1, 4), 3.0)
    outputs = {"uncertainty": torch.full((1, 4), s).logit().requires_grad_()}
    return Positives(outputs, (targets + error).requires_grad_(), targets, torch.tensor([overlap]))


@pytest.mark.parametrize(
    ("gaussian", "power", "std"),
    [
        (Gaussian(), 0.6, 0.5),
        (Gaussian(uniform), 1, 0.5),
        (Gaussian(variance_exponent=2), 0.6, 0.25),
    ],
)
def test_the_likelihood_and_the_std(gaussian, power, std):
    found = positive(error=0.3)
    density = math.exp(-((0.3 / std) ** 2) / 2) / (std * math.sqrt(2 * math.pi))
    expected = -0.05 * power * 4 * math.log(density + 1e-9)
    assert gaussian.losses(found)["loss_uncertainty"].item() == pytest.approx(expected, rel=1e-4)
    fields = gaussian.fields(found.outputs, torch.tensor([16.0]))
    assert fields["certainty"][0].tolist() == pytest.approx([0.75] * 4)
    assert fields["box_std"][0].tolist() == pytest.approx([16 * std] * 4)


def test_the_density_floor_silences_a_gross_error():
    def loss_and_slope(gaussian):
        found = positive(error=5.0)
        loss = gaussian.losses(found)["loss_uncertainty"]
        return loss.item(), torch.autograd.grad(loss, found.offsets)[0][0, 0].item()

    assert loss_and_slope(Gaussian()) == pytest.approx((-0.12 * math.log(1e-9), 0), abs=1e-6)
    assert loss_and_slope(Gaussian(density_floor=0))[1] == pytest.approx(0.03 * 5 / 0.25)


@pytest.mark.parametrize("logit", [-200.0, 200.0])
@pytest.mark.parametrize("floor", [0, 1e-9])
def test_a_saturated_uncertainty(logit, floor):
    logits = torch.full((1, 4), logit, requires_grad=True)
    found = positive(error=100.0)._replace(outputs={"uncertainty": logits})
    loss = Gaussian(density_floor=floor).losses(found)["loss_uncertainty"]
    assert all(
        x.isfinite().all() for x in (loss, *torch.autograd.grad(loss, [logits, found.offsets]))
    )


def test_the_distribution_focal_loss():
    general, probs = General(max_offset=2, weight=1), torch.tensor([0.2, 0.3, 0.5])
    box, targets = probs.log().repeat(1, 4), torch.tensor([[0.25, 1, 1.5, 9]])
    assert general.offsets(box)[0].tolist() == pytest.approx([1.3] * 4)
    a, b, c = (-probs.log()).tolist()
    loss = general.losses(Positives({"box": box}, None, targets, None))["loss_dfl"]
    assert loss.item() == pytest.approx((0.75 * a + 0.25 * b + b + (b + c) / 2 + c) / 4)


@pytest.mark.parametrize(
    ("loss", "positive_weight", "negative_weight"),
    [
        (QualityFocalLoss(), (0.6 - 0.4) ** 2, 1),
        (VarifocalLoss(alpha=0.75), 0.6, 0.75),
        (UncertaintyFocalLoss(), 1 - 0.25, 0.25),
    ],
)
def test_the_papers_table_1(loss, positive_weight, negative_weight):
    value = loss(
        torch.tensor([[0.4, 0.2]]).logit(), (torch.tensor([0]), torch.tensor([0])), positive()
    )
    entropy = -0.6 * math.log(0.4) - 0.4 * math.log(0.6)
    expected = positive_weight * entropy - negative_weight * 0.2**2 * math.log(0.8)
    assert value.item() == pytest.approx(expected)
    assert not value.requires_grad


@given(st.integers(0, 10**6))
def test_focal_loss_and_giou_equal_torchvisions(seed):
    torch.manual_seed(seed)
    logits, classes = torch.randn(5, 3) * 4, torch.randint(3, (5,))
    expected = sigmoid_focal_loss(logits, F.one_hot(classes, 3).float(), reduction="sum")
    torch.testing.assert_close(FocalLoss()(logits, (torch.arange(5), classes), None), expected)
    offsets, signs = torch.rand(2, 5, 4) * 9 + 0.1, torch.tensor([-1, -1, 1, 1])
    expected = generalized_box_iou(*(offsets * signs)).diagonal()
    torch.testing.assert_close(iou_and_giou(*offsets, smoothing=0)[1], expected)


def losses_of(criterion, classes, targets=(1, 2, 3, 2), box=(1, 1, 1, 1)):
    count = len(classes)
    outputs = {
        "classes": torch.zeros(1, count, 1),
        "box": torch.tensor(box).float().expand(1, count, 4),
        "quality": torch.ones(1, count, 1),
        "uncertainty": torch.zeros(1, count, 4),
    }
    losses = criterion(
        outputs, torch.tensor([classes]), torch.tensor(targets).float().expand(1, count, 4)
    )
    return {name: loss.item() for name, loss in losses.items()}


@pytest.mark.parametrize(("measure", "target"), [(centerness, math.sqrt(1 / 3)), (iou, 5 / 17)])
def test_the_quality_branches(measure, target):
    losses = losses_of(Criterion(Dirac(), FocalLoss(), quality_target=measure), [0, 0, -1])
    assert losses["loss_quality"] == pytest.approx(math.log(1 + math.e) - target)
    assert losses["loss_box"] == pytest.approx(12 / 17)


def test_the_normalisers_floors():
    negatives = 3 * 0.25 * 0.5**2 * math.log(2)
    expected = {"loss_cls": negatives, "loss_box": 0, "loss_uncertainty": 0}
    assert losses_of(Criterion(), [-1] * 3) == pytest.approx(expected)
    # The IoU is 1e-8, a hundredth of the floor of its sum.
    losses = losses_of(Criterion(), [0], targets=[5000] * 4, box=[0] * 4)
    assert losses["loss_box"] == pytest.approx(0.01)


def assigned(assigner, boxes, points, level=0):
    """The class at each point, if it lay on this level of two."""
    points, counts = torch.tensor(points).float(), [0, 0]
    counts[level] = len(points)
    grid = Grid(points, torch.full((len(points),), 8.0), counts)
    return assigner(grid, [objects(boxes, list(range(len(boxes))))])[0][0].tolist()


def test_a_levels_bounds_are_included():
    assigner, box, points = Assigner([64]), [[0, 0, 126, 100]], [[63, 50], [64, 50], [65, 50]]
    assert assigned(assigner, box, points, level=0) == [0, 0, -1]
    assert assigned(assigner, box, points, level=1) == [-1, 0, 0]


def test_a_location_lies_inside_the_box_and_near_its_centre():
    box, points = [[0, 0, 60, 10]], [[30, 5], [41, 5], [43, 5], [30, 10]]
    assert assigned(Assigner([64]), box, points) == [0, 0, -1, -1]
    assert assigned(Assigner([64], center_radius=0), box, points) == [0, 0, 0, -1]


def test_the_smallest_box_wins_by_however_little():
    assert assigned(Assigner([64]), [[0, 0, 20, 20.01], [0, 0, 20, 20]], [[10, 10]]) == [1]
