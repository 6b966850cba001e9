from dataclasses import replace

import literal
import numpy as np
import pytest
import torch
from detectron2.layers import paste_masks_in_image
from hypothesis import given
from hypothesis import strategies as st

from cornercase.method.clustering import bgm, consensus
from cornercase_d2 import ClusterPostprocessor, Samples

A, NEAR_A, FAR = [10, 10, 50, 50], [14, 10, 54, 50], [70, 60, 95, 90]


def samples_of(repetitions, probs=None, **fields):
    """From a list of boxes per repetition."""
    boxes = np.array([box for one in repetitions for box in one], np.float32).reshape(-1, 4)
    if probs is None:
        probs = np.array([[0.8 - i / 1000, 0.1, 0.1 + i / 1000] for i in range(len(boxes))])
    probs = np.array(probs, np.float32).reshape(-1, 3)
    numbers = np.repeat(np.arange(len(repetitions)), [len(one) for one in repetitions])
    plain = Samples(boxes, probs, probs[:, :-1].argmax(1), numbers, len(repetitions), (100, 100))
    return replace(plain, **fields)


def groups(clusters):
    return sorted(sorted(cluster.tolist()) for cluster in clusters)


def test_neighbours_that_nms_kept_apart_stay_apart():
    assert groups(consensus(samples_of([[A, NEAR_A], [NEAR_A, A]]))) == [[0, 3], [1, 2]]


def test_an_object_needs_its_share_of_the_repetitions():
    samples = samples_of([[A, FAR], [A], [], []])
    assert groups(consensus(samples)) == [[0, 2]]
    assert groups(consensus(samples, min_share=0)) == [[0, 2], [1]]
    assert groups(consensus(samples, min_share=0.75)) == []


def test_a_proposal_under_two_classes_is_one_object():
    samples = samples_of([[A, NEAR_A]], [[0.5, 0.4, 0.1]] * 2, classes=np.array([0, 1]))
    assert groups(consensus(samples)) == [[0, 1]]


def test_without_nms_close_boxes_are_one_object():
    loose = [20, 10, 60, 50]
    samples = samples_of([[A, FAR, NEAR_A, loose]], after_nms=False)
    assert groups(consensus(samples)) == [[0, 2], [1]]


def test_bgm_separates_distant_objects():
    rng = np.random.default_rng(0)
    samples = samples_of([np.array([A, FAR]) + rng.normal(size=(2, 4)) for _ in range(10)])
    assert groups(bgm(samples)) == [list(range(0, 20, 2)), list(range(1, 20, 2))]


def test_a_cluster_keeps_disagreement_and_its_score_counts_misses():
    probs = [[0.9, 0.05, 0.05], [0.3, 0.6, 0.1], [0.6, 0.1, 0.3]]
    found = ClusterPostprocessor()(samples_of([[A], [NEAR_A], [A], []], probs))
    assert found.num_samples.tolist() == [3]
    assert found.pred_classes.tolist() == [0]
    assert found.class_probs[0].tolist() == pytest.approx([0.6, 0.25, 0.15])
    assert found.scores.tolist() == pytest.approx([0.6 * 3 / 4])
    assert found.pred_boxes.tensor[0].tolist() == pytest.approx([34 / 3, 10, 154 / 3, 50])


@pytest.mark.parametrize("clustering", [consensus, bgm])
@pytest.mark.parametrize("after_nms", [True, False])
@pytest.mark.parametrize(("repetitions", "count"), [([[]], 0), ([[A]], 1), ([[A]] * 5, 1)])
def test_ordinary_extremes_with_empty_masks(clustering, after_nms, repetitions, count):
    samples = samples_of(
        repetitions, after_nms=after_nms, predict_masks=lambda i: torch.zeros(len(i), 14, 14)
    )
    found = ClusterPostprocessor(clustering=clustering)(samples)
    assert found.criteria.shape == (count, 26)
    assert found.criteria.isfinite().all()
    assert found.pred_masks.shape == (count, 100, 100)
    assert not found.pred_masks.any()


@given(st.integers(0, 10**6), st.sampled_from([consensus, bgm]), st.booleans())
def test_no_sample_is_in_two_clusters(seed, clustering, after_nms):
    rng = np.random.default_rng(seed)
    objects = np.sort(rng.uniform(0, 4000, (4, 2, 2)), axis=1).reshape(4, 4)
    noise = rng.choice([0, 5])
    repetitions = [objects[rng.random(4) < 0.7] + rng.normal(0, noise) for _ in range(4)]
    samples = samples_of(repetitions, after_nms=after_nms)
    members = [index for cluster in groups(clustering(samples)) for index in cluster]
    assert len(members) == len(set(members))
    assert set(members) <= set(range(len(samples)))


@given(st.integers(0, 10**6))
def test_windowed_masks_equal_detectron2s_full_size_ones(seed):
    rng = np.random.default_rng(seed)
    boxes = (np.array([A, FAR]) + rng.normal(0, 1.5, (5, 2, 4))).clip(0, 96)
    masks = torch.from_numpy(rng.random((10, 6, 6), dtype=np.float32))
    samples = samples_of(boxes, predict_masks=lambda indices: masks[indices])
    pairs = [np.arange(0, 10, 2), np.arange(1, 10, 2)]
    found = ClusterPostprocessor(clustering=lambda _: pairs)(samples)
    pasted = paste_masks_in_image(masks, torch.from_numpy(samples.boxes), (100, 100)).numpy()
    for index, members in enumerate(pairs):
        own = samples.boxes[members].astype(float), samples.probs[members].astype(float)
        np.testing.assert_array_equal(found.pred_masks[index], pasted[members].mean(0) > 0.5)
        expected = literal.criteria(*own, pasted[members])
        np.testing.assert_allclose(found.criteria[index], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("limit", "expected"), [(3, [0, 2, 4]), (0, [0, 1, 2, 3, 4, 5])])
def test_max_masks(limit, expected):
    asked = []

    def predict(indices):
        asked.extend(indices)
        return torch.ones(len(indices), 4, 4)

    found = ClusterPostprocessor(max_masks=limit)(samples_of([[A]] * 6, predict_masks=predict))
    assert asked == expected
    assert found.num_samples.tolist() == [6]
