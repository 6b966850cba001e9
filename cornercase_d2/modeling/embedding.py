"""An image's embedding, from a backbone's features."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cornercase.method.embedding import embed_cells

_GRID = 4
_STRIDE = 16


def embed(features: Mapping[str, Tensor], padded: Tensor, size: tuple[int, int]) -> np.ndarray:
    """From a backbone's levels for one padded image, whose own size is `size`."""
    height = padded.shape[-2]
    level = min(features.values(), key=lambda x: abs(height / x.shape[-2] - _STRIDE))
    rows, columns = (max(round(side * level.shape[-2] / height), 1) for side in size)
    cells = F.adaptive_avg_pool2d(level[0, :, :rows, :columns].float(), _GRID).flatten(1)
    return embed_cells(torch.nan_to_num(cells).cpu().numpy())
