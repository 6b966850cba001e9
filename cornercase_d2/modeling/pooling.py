"""Pool boxes from one image's feature levels, with the stock pooler's result.

Shape letters:
    B: boxes    C: channels    n: the output's side    g: sampling points per bin and axis
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from detectron2.layers import ROIAlign
from detectron2.modeling.poolers import ROIPooler, assign_boxes_to_levels
from detectron2.structures import Boxes
from torch import Tensor
from torch.nn import functional as F


class Features(dict[str, Tensor]):
    """A backbone's output for one image. It keeps the copies that pooling needs."""

    def __init__(self, levels: Mapping[str, Tensor]) -> None:
        super().__init__(levels)
        self._tables: dict[tuple[str, ...], Tensor] = {}

    def pool(self, pooler: ROIPooler, names: Sequence[str], boxes: Boxes) -> Tensor:
        """(B, C, n, n)"""
        if not _has_fixed_grid(pooler) or not len(boxes):
            # The stock kernel would copy a level to this layout at every call.
            self.update({name: self[name].contiguous() for name in names})
            return pooler([self[name] for name in names], [boxes])
        key = tuple(names)
        if key not in self._tables:
            self._tables[key] = torch.cat([self[x][0].flatten(1).T for x in names]).float()
        pooled = _align(pooler, self._tables[key], [self[x].shape[2:] for x in names], boxes)
        return pooled.to(self[names[0]].dtype)


def _has_fixed_grid(pooler: ROIPooler) -> bool:
    first: Any = pooler.level_poolers[0] if type(pooler) is ROIPooler else None
    return type(first) is ROIAlign and first.sampling_ratio > 0 and len(set(first.output_size)) == 1


def _align(pooler: ROIPooler, table: Tensor, shapes: list[torch.Size], boxes: Boxes) -> Tensor:
    """ROIAlign as one weighted look-up in the (cells, C) table of all levels.

    On a CPU this is several times faster than the stock kernel, which uses a single thread.
    """
    first, corners = pooler.level_poolers[0], boxes.tensor.float()
    side, grid = first.output_size[0], first.sampling_ratio
    bounds = (pooler.min_level, pooler.max_level)
    canonical = (pooler.canonical_box_size, pooler.canonical_level)
    levels = assign_boxes_to_levels([boxes], *bounds, *canonical)
    sizes = levels.new_tensor([shape[::-1] for shape in shapes])
    starts = (sizes.prod(1).cumsum(0) - sizes.prod(1))[levels]
    scales = corners.new_tensor([one.spatial_scale for one in pooler.level_poolers])[levels]

    corners = corners * scales[:, None] - 0.5 * first.aligned
    extents = (corners[:, 2:] - corners[:, :2]).clamp(min=0 if first.aligned else 1)
    steps = (torch.arange(side * grid, device=table.device) + 0.5) / (side * grid)
    # (B, 2, n * g): x, then y
    points, limits = corners[:, :2, None] + extents[..., None] * steps, sizes[levels, :, None]
    inside = (points >= -1) & (points <= limits)
    points = points.clamp(min=0).minimum(limits - 1)
    low = points.floor()
    # (B, 2, n, 2 * g): the two cells around each point of each bin
    cells = torch.stack([low, (low + 1).minimum(limits - 1)], 3).view(-1, 2, side, 2 * grid).int()
    shares = torch.stack([low + 1 - points, points - low], 3) * (inside / grid)[..., None]
    shares = shares.view(cells.shape)

    rows = (starts[:, None, None] + cells[:, 1] * limits[:, :1]).int()
    # Spelling out a bin's pairs of cells first makes the two large operations sweep whole rows.
    across, down = (1, 1, 2 * grid), 2 * grid
    indices = rows.repeat_interleave(down, 2)[:, :, None] + cells[:, 0].repeat(across)[:, None]
    weights = (
        shares[:, 1].repeat_interleave(down, 2)[:, :, None] * shares[:, 0].repeat(across)[:, None]
    )
    pooled = F.embedding_bag(
        indices.flatten(0, 2), table, per_sample_weights=weights.flatten(0, 2), mode="sum"
    )
    return pooled.view(len(boxes), side, side, -1).permute(0, 3, 1, 2)
