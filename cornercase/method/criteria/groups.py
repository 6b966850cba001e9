"""Statistics of many clusters at once."""

from collections.abc import Sequence

import numpy as np


class Groups:
    """C non-empty runs of consecutive rows in an (S, ...) array."""

    def __init__(self, sizes: Sequence[int] | np.ndarray) -> None:
        self.sizes = np.asarray(sizes, dtype=np.int64)
        self._starts = np.cumsum(self.sizes) - self.sizes

    def expand(self, values: np.ndarray) -> np.ndarray:
        """Give each row its group's value: (C, ...) to (S, ...)."""
        return np.repeat(values, self.sizes, axis=0)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self._starts[1:]) if len(self.sizes) else []

    def mean(self, values: np.ndarray) -> np.ndarray:
        return (self._sum(values).T / self.sizes).T

    def std(self, values: np.ndarray, about: np.ndarray | None = None) -> np.ndarray:
        """The deviation about the mean, or about (C, ...) given values, over max(N - 1, 1)."""
        center = self.mean(values) if about is None else about
        squares = self._sum((values - self.expand(center)) ** 2)
        return np.sqrt(squares.T / np.maximum(self.sizes - 1, 1)).T

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._starts, axis=0, dtype=np.float64)
