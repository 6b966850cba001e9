from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cornercase.method.categories import match
from cornercase_d2 import CATEGORIES, InputError, assign_categories


def names(*args, **kwargs):
    return [CATEGORIES[index] for index in assign_categories(*args, **kwargs)]


@pytest.mark.parametrize(
    ("width", "label", "expected"),
    [
        *[(51, 0, "TP"), (51, 1, "C-CC"), (50, 0, "L-CC"), (50, 1, "LC-CC")],
        *[(10, 0, "L-CC"), (10, 1, "LC-CC"), (9, 0, "FP")],
    ],
)
def test_the_thresholds(width, label, expected):
    assert names([[0, 0, width, 1]], [label], [[0, 0, 100, 1]], [0]) == [expected]


def test_other_thresholds():
    assert names([[0, 0, 60, 1]], [0], [[0, 0, 100, 1]], [0], tp_iou=0.75) == ["L-CC"]
    assert names([[0, 0, 20, 1]], [0], [[0, 0, 100, 1]], [0], min_iou=0.3) == ["FP"]
    with pytest.raises(InputError, match="thresholds"):
        names([], [], [], [], tp_iou=0.2, min_iou=0.3)


def test_a_tp_beats_a_closer_box_of_the_wrong_class():
    assert names([[0, 0, 10, 10], [0, 0, 10, 6]], [1, 0], [[0, 0, 10, 10]], [0]) == ["FP", "TP"]


def test_nothing_on_either_side():
    assert names([], [], [[0, 0, 1, 1]], [0]) == []
    assert names([[0, 0, 1, 1]], [0], [], []) == ["FP"]


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 4))
def test_equal_to_brute_force(seed, detections, objects):
    rng = np.random.default_rng(seed)
    ious, same = rng.random((detections, objects)) ** 2, rng.random((detections, objects)) < 0.5

    def worth(choice):
        pairs = [(d, g) for d, g in enumerate(choice) if g >= 0]
        if len({g for _, g in pairs}) < len(pairs) or any(ious[pair] < 0.1 for pair in pairs):
            return -1, 0
        return sum(ious[p] > 0.5 and same[p] for p in pairs), sum(ious[p] for p in pairs)

    best = max(product(range(-1, objects), repeat=detections), key=worth)
    table = {(True, True): 0, (False, True): 1, (True, False): 2, (False, False): 3}
    expected = [4 if g < 0 else table[ious[d, g] > 0.5, same[d, g]] for d, g in enumerate(best)]
    categories, matched = match(ious, same, 0.5, 0.1)
    assert (tuple(matched), list(categories)) == (best, expected)
