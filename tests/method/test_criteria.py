from math import log, sqrt

import literal
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cornercase_d2 import CRITERIA, InputError, cluster_criteria


def rectangles(*boxes, size=(40, 40)):
    masks = np.zeros((len(boxes), *size), dtype=bool)
    for mask, (x1, y1, x2, y2) in zip(masks, boxes, strict=True):
        mask[y1:y2, x1:x2] = True
    return masks


def named(*args):
    return dict(zip(CRITERIA, cluster_criteria(*args), strict=True))


def test_a_cluster_worked_out_by_hand():
    # The mean box is (2, 3, 12, 23), and the mean mask (2, 4, 12, 20).
    boxes = [[0, 3, 12, 19], [2, 0, 11, 23], [4, 6, 13, 27]]
    probs = [[0.5, 0.1, 0.4], [0.7, 0.2, 0.1], [0.6, 0.0, 0.4]]
    masks = rectangles((2, 4, 12, 20), (2, 4, 12, 20), (4, 4, 10, 12))
    ious = [160 / 232, 180 / 227, 136 / 253]
    expected = {
        "score_top_mean": 0.6,
        "score_top_std": 0.1,
        "score_2nd_mean": 0.3,
        "score_2nd_std": sqrt(0.03),
        "box_x1_std": 2 / 10,
        "box_y1_std": 3 / 20,
        "box_x2_std": 1 / 10,
        "box_y2_std": 4 / 20,
        "box_cx_std": sqrt(1.75) / 10,
        "box_cy_std": sqrt(9.25) / 20,
        "box_w_std": sqrt(3) / 10,
        "box_h_std": sqrt(13) / 20,
        "box_iou_mean": np.mean(ious),
        "box_iou_std": np.std(ious, ddof=1),
        "mask_cx_std": 0,
        "mask_cy_std": sqrt(8) / 16,
        "mask_w_std": sqrt(8) / 10,
        "mask_h_std": sqrt(32) / 16,
        "mask_iou_mean": 2.3 / 3,
        "mask_iou_std": 0.7 / sqrt(3),
        "mask_area_std": (112 / sqrt(3)) / (368 / 3),
        "mismatch_iou": 160 / 200,
    }
    values = named(boxes, probs, masks)
    assert list(expected) == list(CRITERIA[:22])
    assert {name: values[name] for name in expected} == pytest.approx(expected)


def test_densities_that_do_not_overlap():
    # The box IoUs are all 1 and the mask IoUs all 0: two half kernels, one grid step wide.
    values = named([[0, 0, 9, 9]] * 2, [[0.9, 0.1]] * 2, np.zeros((2, 10, 10), bool))
    steps = np.arange(8)
    kernel = np.exp(-(steps**2) / 2) / np.exp(-(steps**2) / 2).sum()
    divergence = (kernel * np.log(kernel / 1e-10)).sum()
    assert [values["kl_box_mask"], values["kl_mask_box"]] == pytest.approx([divergence] * 2)
    assert values["js"] == pytest.approx(sqrt(log(2)))
    assert values["emd"] == pytest.approx(1 - 2 * 0.01 * (kernel @ steps))


@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([0, 0.3, 1]))
def test_equal_to_the_literal_equations(seed, count, empty_share):
    rng = np.random.default_rng(seed)
    corners = np.sort(rng.uniform(0, 40, (count, 2, 2)), axis=1).reshape(count, 4)
    probs = rng.dirichlet(np.ones(4), count)
    masks = rectangles(*corners.astype(int)) & (rng.random((count, 40, 40)) < 0.9)
    masks[rng.random(count) < empty_share] = False
    masks = masks[: rng.integers(1, count + 1)]
    expected = literal.criteria(corners, probs, masks)
    np.testing.assert_allclose(cluster_criteria(corners, probs, masks), expected, atol=1e-7)


def test_masks_larger_than_one_band():
    masks = rectangles((5, 5, 900, 800), (9, 0, 1000, 700), (0, 90, 800, 900), size=(900, 1000))
    boxes, probs = np.array([[5.0, 5, 900, 800]] * 3), np.array([[0.6, 0.4]] * 3)
    expected = literal.criteria(boxes, probs, masks)
    np.testing.assert_allclose(cluster_criteria(boxes, probs, masks), expected, atol=1e-7)


@pytest.mark.parametrize("count", [1, 4])
def test_identical_samples_have_no_spread(count):
    box = (2, 2, 9, 9)
    values = named([box] * count, [[0.8, 0.2]] * count, rectangles(*[box] * count))
    ones = {"box_iou_mean": 1, "mask_iou_mean": 1, "mismatch_iou": 1}
    expected = dict.fromkeys(CRITERIA, 0) | ones | {"score_top_mean": 0.8, "score_2nd_mean": 0.2}
    assert values == pytest.approx(expected)


def test_boxes_without_area_give_finite_values():
    values = cluster_criteria([[3, 3, 3, 3]] * 2, [[0, 1]] * 2, np.zeros((2, 5, 5), bool))
    assert np.isfinite(values).all()


def test_tensors_and_no_masks():
    boxes, probs = np.array([[0, 0, 8, 8], [1, 1, 9, 7.0]]), np.array([[0.7, 0.3], [0.4, 0.6]])
    masks = rectangles((0, 0, 8, 8), (1, 1, 9, 7))
    whole = cluster_criteria(boxes, probs, masks)
    np.testing.assert_array_equal(
        cluster_criteria(*map(torch.tensor, (boxes, probs, masks))), whole
    )
    np.testing.assert_array_equal(cluster_criteria(boxes, probs, None), whole[:14])


@pytest.mark.parametrize(
    ("boxes", "probs", "masks", "message"),
    [
        ([], [], None, "at least one"),
        ([[5, 5, 2, 9]], [[1, 0]], None, "XYXY"),
        ([[0, 0, 2, 2]], [[1, 0]] * 2, None, "probs must be"),
        ([[0, 0, 2, 2]], [[np.nan, 0]], None, "NaN"),
        ([[0, 0, 2, 2]], [[1, 0]], np.ones((2, 3, 3), bool), "M <= 1"),
        ([[0, 0, 2, 2]], [[1, 0]], np.full((1, 3, 3), 0.4), "boolean"),
    ],
)
def test_bad_input(boxes, probs, masks, message):
    with pytest.raises(InputError, match=message):
        cluster_criteria(boxes, probs, masks)
