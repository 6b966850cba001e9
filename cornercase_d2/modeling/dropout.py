"""Dropout that leaves a model's modules and parameter names as they are."""

from __future__ import annotations

import hashlib
import math
from functools import lru_cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Drawing a number per element costs more than the next layer. So each run of elements copies its
# factors from a random place in one shuffled pool, which fits a CPU's cache.
_POOL_SIZE = 2**17
_RUN = 128


@lru_cache(maxsize=8)
def _runs(rate: float, seed: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """A view of every run of a ring whose values are 0, or else 1 / (1 - rate)."""
    order = torch.randperm(_POOL_SIZE, generator=torch.Generator().manual_seed(seed))
    pool = (order >= round(rate * _POOL_SIZE)) / (1 - rate)
    return torch.cat([pool, pool[: _RUN - 1]]).to(device, dtype).unfold(0, _RUN, 1)


class ImageDropout:
    """Dropout for inference, whose random numbers come from a seed and one image's pixels."""

    def __init__(self, rate: float, seed: int, image: Tensor) -> None:
        self.rate, self._seed = rate, seed
        # On the CPU, so that every device draws the same numbers.
        self._generator = torch.Generator()
        if rate > 0:
            # DefaultPredictor passes as floats the pixels that a data loader passes as bytes.
            pixels = image.to("cpu", torch.uint8).contiguous().numpy()
            digest = hashlib.sha256(f"{seed}:".encode() + pixels.tobytes()).digest()
            self._generator.manual_seed(int.from_bytes(digest[:8], "little"))

    def __call__(self, x: Tensor) -> Tensor:
        if self.rate == 0:
            return x
        shape = (math.ceil(x.numel() / _RUN),)
        starts = torch.randint(_POOL_SIZE, shape, generator=self._generator).to(x.device)
        factors = _runs(self.rate, self._seed, x.device, x.dtype).index_select(0, starts)
        # In the memory layout of `x`, so that the product is one sweep and keeps that layout.
        return factors.as_strided(x.shape, torch.empty_like(x, device="meta").stride()).mul_(x)


def drop_input_in_training(module: nn.Module, rate: float) -> None:
    module.register_forward_pre_hook(partial(_drop_input, rate))


def drop_output_in_training(module: nn.Module, rate: float) -> None:
    module.register_forward_hook(partial(_drop_output, rate))


def _drop_input(rate: float, module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return F.dropout(inputs[0], rate, module.training)


def _drop_output(rate: float, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return F.dropout(output, rate, module.training)
