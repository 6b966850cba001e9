"""A few numbers per image, by which frames that look alike are recognised."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional as F

EMBEDDING_SIZE = 64
# Above this cosine, two images count as look-alikes.
LOOK_ALIKE = 0.9
_GRID = 4
_STRIDE = 16


def embed(features: Mapping[str, Tensor], padded: Tensor, size: tuple[int, int]) -> np.ndarray:
    """A unit vector from a backbone's levels for one padded image, whose own size is `size`.

    It describes where in the image each channel responds. What is common to the whole image is
    taken out, because that would make all streets look alike.
    """
    height = padded.shape[-2]
    level = min(features.values(), key=lambda x: abs(height / x.shape[-2] - _STRIDE))
    rows, columns = (max(round(side * level.shape[-2] / height), 1) for side in size)
    cells = F.adaptive_avg_pool2d(level[0, :, :rows, :columns].float(), _GRID).flatten(1)
    layout = torch.nan_to_num(cells - cells.mean(1, keepdim=True)).flatten().cpu().numpy()
    vector = np.einsum("i,ij->j", layout, _projection(len(layout)))
    norm = np.linalg.norm(vector)
    # Blank frames look like each other.
    return vector / norm if norm > 0 else np.eye(EMBEDDING_SIZE, dtype=np.float32)[0]


@lru_cache(maxsize=4)
def _projection(length: int) -> np.ndarray:
    # NumPy promises that this generator's numbers never change.
    return np.random.RandomState(0).standard_normal((length, EMBEDDING_SIZE)).astype(np.float32)


def embedding_column(vectors: np.ndarray) -> pa.Array:
    """(N, EMBEDDING_SIZE) vectors as a byte per entry, which keeps their direction."""
    scaled = vectors * (127 / np.abs(vectors).max(1, keepdims=True, initial=1e-9))
    return pa.FixedSizeListArray.from_arrays(scaled.round().astype(np.int8).ravel(), EMBEDDING_SIZE)


def unit_vectors(column: pa.ChunkedArray) -> np.ndarray:
    """(N, EMBEDDING_SIZE) from a table's column. An image without an embedding gets zeros."""
    values = column.combine_chunks().flatten().to_numpy()
    vectors = values.reshape(-1, EMBEDDING_SIZE).astype(np.float32)
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1)[:, None]
    return vectors


def max_similarity(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(N,): each unit vector's largest cosine with any of the others, or 0."""
    result, step = np.zeros(len(vectors), np.float32), 2048
    for start in range(0, len(vectors), step):
        own = result[start : start + step]
        for first in range(0, len(others), step):
            cosines = vectors[start : start + step] @ others[first : first + step].T
            np.maximum(own, cosines.max(1), out=own)
    return result
