"""The dense head. Its attribute names are the keys of the authors' checkpoints.

Shape letters:
    N: images    C: channels    K: classes    H, W: a level's size
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..errors import UADError

# Per level: "classes" (N, K, H, W) logits and "box" (N, C, H, W); where the head has them,
# "uncertainty" (N, 4, H, W) and "quality" (N, 1, H, W) logits.
DenseOutputs = tuple[dict[str, Tensor], ...]

_GROUPS = 32


class Scale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale


class CertaintyNetwork(nn.Sequential):
    """The paper's CRN: from the four uncertainty logits to one gate in [0, 1]."""

    def __init__(self, *, bias: bool = True, detach: bool = True) -> None:
        super().__init__(
            nn.Conv2d(4, 4, 1, bias=bias), nn.ReLU(), nn.Conv2d(4, 1, 1, bias=bias), nn.Sigmoid()
        )
        self.detach = detach

    def forward(self, logits: Tensor) -> Tensor:
        return super().forward(1 - (logits.detach() if self.detach else logits).sigmoid())


class UADHead(nn.Module):
    def __init__(
        self,
        *,
        channels: int,
        num_levels: int,
        num_classes: int,
        num_convs: int = 4,
        prior_prob: float = 0.01,
        prior_offset: float = 2.0,
        box_channels: int = 4,
        uncertainty: bool = True,
        quality: bool = False,
        certainty_network: nn.Module | None = None,
    ) -> None:
        """
        Args:
            channels: of each level, and of the towers.
            prior_offset: where the offsets start, in strides. Near 0, tiny boxes dominate the
                IoU weights and push all offsets below their ReLU, where they get no gradient.
            box_channels: what the box distribution needs for the four sides.
            uncertainty: predict an uncertainty per side.
            quality: predict a centerness or an IoU.
            certainty_network: gates the class features by the uncertainty.
        """
        super().__init__()
        if certainty_network is not None and not uncertainty:
            raise UADError(
                "The CRN reads the uncertainty of a Gaussian. "
                "Set MODEL.UAD.DISTRIBUTION to npll or nll, or MODEL.UAD.CRN.ENABLED False."
            )
        if channels % _GROUPS or num_classes < 1 or not 0 < prior_prob < 1:
            raise UADError(
                f"UAD needs a multiple of {_GROUPS} channels, at least one class and a prior in "
                f"(0, 1); got {channels}, {num_classes} and {prior_prob}."
            )
        self.num_classes = num_classes
        self.cls_tower = _tower(channels, num_convs)
        self.bbox_tower = _tower(channels, num_convs)
        self.cls_logits = _conv(channels, num_classes)
        self.bbox_pred = _conv(channels, box_channels)
        self.sigma_pred = _conv(channels, 4) if uncertainty else None
        self.quality_pred = _conv(channels, 1) if quality else None
        self.certainty_rep = certainty_network
        self.scales = nn.ModuleList(Scale() for _ in range(num_levels))
        self.apply(_initialize)
        assert self.cls_logits.bias is not None and self.bbox_pred.bias is not None
        nn.init.constant_(self.bbox_pred.bias, prior_offset)
        nn.init.constant_(self.cls_logits.bias, math.log(prior_prob / (1 - prior_prob)))

    def forward(self, features: Sequence[Tensor]) -> DenseOutputs:
        return tuple(self._level(*pair) for pair in zip(features, self.scales, strict=True))

    def _level(self, x: Tensor, scale: nn.Module) -> dict[str, Tensor]:
        for_classes, for_box = self.cls_tower(x), self.bbox_tower(x)
        outputs = {"box": scale(self.bbox_pred(for_box))}
        if self.sigma_pred is not None:
            outputs["uncertainty"] = self.sigma_pred(for_box)
        if self.quality_pred is not None:
            outputs["quality"] = self.quality_pred(for_box)
        if self.certainty_rep is not None:
            for_classes = for_classes * self.certainty_rep(outputs["uncertainty"])
        return {"classes": self.cls_logits(for_classes), **outputs}


def _conv(in_channels: int, out_channels: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, padding=1)


def _tower(channels: int, num_convs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(num_convs):
        layers += [_conv(channels, channels), nn.GroupNorm(_GROUPS, channels), nn.ReLU()]
    return nn.Sequential(*layers)


def _initialize(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d):
        nn.init.normal_(module.weight, std=0.01)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
