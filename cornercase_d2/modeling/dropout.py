"""Dropout that leaves a model's modules and parameter names as they are."""

from __future__ import annotations

import hashlib
import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ImageDropout:
    """Dropout for inference, whose random numbers come from a seed and one image's pixels."""

    def __init__(self, rate: float, seed: int, image: Tensor, device: torch.device) -> None:
        self.rate = rate
        self._generator = torch.Generator(device)
        if rate > 0:
            # DefaultPredictor passes as floats the pixels that a data loader passes as bytes.
            pixels = image.to("cpu", torch.uint8).contiguous().numpy()
            digest = hashlib.sha256(f"{seed}:".encode() + pixels.tobytes()).digest()
            self._generator.manual_seed(int.from_bytes(digest[:8], "little"))

    def __call__(self, x: Tensor) -> Tensor:
        if self.rate == 0:
            return x
        # Drawing costs more than the next layer, so each 64-bit draw decides four elements.
        words = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64, device=x.device)
        words.random_(-(2**63), None, generator=self._generator)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape)
        kept = draws.ge_(int(self.rate * 2**16) - 2**15).to(x.dtype)
        return kept.mul_(x).mul_(1 / (1 - self.rate))


def drop_input_in_training(module: nn.Module, rate: float) -> None:
    module.register_forward_pre_hook(partial(_drop_input, rate))


def drop_output_in_training(module: nn.Module, rate: float) -> None:
    module.register_forward_hook(partial(_drop_output, rate))


def _drop_input(rate: float, module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return F.dropout(inputs[0], rate, module.training)


def _drop_output(rate: float, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return F.dropout(output, rate, module.training)
