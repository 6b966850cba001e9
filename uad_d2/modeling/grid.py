"""The locations of all pyramid levels as one list.

Shape letters:
    N: images    L: locations of all levels    C: channels
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .head import DenseOutputs


class Grid(NamedTuple):
    points: Tensor  # (L, 2): x and y in the input's pixels
    strides: Tensor  # (L,)
    counts: list[int]  # of each level

    @staticmethod
    def of(outputs: DenseOutputs, strides: Sequence[int]) -> Grid:
        points, spread = [], []
        for level, stride in zip(outputs, strides, strict=True):
            device, (height, width) = level["box"].device, level["box"].shape[2:]
            cells = torch.arange(height * width, device=device)
            points.append(torch.stack([cells % width, cells // width], 1) * stride + stride // 2)
            spread.append(torch.full_like(cells, stride))
        return Grid(torch.cat(points).float(), torch.cat(spread).float(), [len(x) for x in points])


def flatten(outputs: DenseOutputs) -> dict[str, Tensor]:
    """Each output as (N, L, C), in float32 because areas overflow in half precision."""
    return {
        name: torch.cat([level[name].flatten(2).mT for level in outputs], dim=1).float()
        for name in outputs[0]
    }
