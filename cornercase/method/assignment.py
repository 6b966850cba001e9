"""The Hungarian method."""

import numpy as np


def best_pairs(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the one-to-one assignment with the largest sum."""
    # Importing this takes longer than most commands that don't use it.
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(gains, maximize=True)
