"""The memory layout in which convolutions are fastest."""

from collections.abc import Sequence

import torch
from detectron2.layers import DeformConv, ModulatedDeformConv
from detectron2.modeling import FPN, Backbone, ResNet
from torch import nn


def choose_layout(backbone: Backbone, heads: Sequence[nn.Module], channels_last: bool) -> None:
    """Store the weights with their channels last, or as usual. No value changes.

    Activations follow the weights. Other backbones than the stock ones may depend on the usual
    layout, so they are left alone.
    """
    trunk = backbone.bottom_up if type(backbone) is FPN else backbone
    deforms = any(isinstance(x, DeformConv | ModulatedDeformConv) for x in trunk.modules())
    layout = torch.channels_last if channels_last else torch.contiguous_format
    # Weights that were made in inference mode could never be trained again.
    with torch.inference_mode(False):
        for part in [backbone, *heads] if type(trunk) is ResNet and not deforms else []:
            part.to(memory_format=layout)
