"""Pictures of the corner cases in an object table that has verdicts."""

from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
from detectron2.data.detection_utils import read_image
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from ..categories import CATEGORIES, CORNER_CASES
from ..table import CORNERS, PROBABILITY_COLUMNS

Row = dict[str, Any]

_MEANINGS = (
    "right",
    "poor box",
    "wrong class",
    "poor box, wrong class",
    "no object, or a duplicate",
)
_COLORS = dict(
    zip(CATEGORIES, ("#00b368", "#ffb000", "#e040c0", "#ff3b30", "#2f7dff"), strict=True)
)
_COLUMNS = 6


def draw_scenes(table: pa.Table, path: Path) -> None:
    """The six images with the most predicted corner cases, each box in its verdict's colour."""
    rows, flagged = table.to_pylist(), [CATEGORIES[index] for index in CORNER_CASES]
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row["file_name"]] += row["predicted"] in flagged
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    grid = _blank_grid(figure, 2, 3)
    for axes, (file_name, _) in zip(grid.flat, counts.most_common(grid.size), strict=False):
        axes.imshow(read_image(file_name, "RGB"))
        for row in rows:
            if row["file_name"] == file_name:
                _outline(axes, row, "", color=_COLORS[row["predicted"]])
    legend = [
        Patch(color=_COLORS[name], label=f"{name}: {meaning}")
        for name, meaning in zip(CATEGORIES, _MEANINGS, strict=True)
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    figure.savefig(path)


def draw_gallery(table: pa.Table, path: Path) -> None:
    """For each kind of corner case, the objects that most probably are one, beside the truth."""
    rows = table.to_pylist()
    figure = Figure(figsize=(12, 7.6), layout="constrained")
    figure.suptitle("Found without labels. Solid: the detection. Dashed: its labelled object.")
    for index, line in zip(CORNER_CASES, _blank_grid(figure, 3, _COLUMNS), strict=True):
        name, column = CATEGORIES[index], PROBABILITY_COLUMNS[index]
        found = sorted((row for row in rows if row["predicted"] == name), key=lambda x: -x[column])
        note = "" if found else "\n(none found)"
        line[0].set_ylabel(f"{name}\n{_MEANINGS[index]}{note}", fontweight="bold")
        for axes, row in zip(line, found, strict=False):
            _draw_object(axes, row)
    figure.savefig(path)


def _blank_grid(figure: Figure, rows: int, columns: int) -> Any:
    return figure.subplots(
        rows, columns, subplot_kw={"xticks": [], "yticks": [], "frame_on": False}
    )


def _draw_object(axes: Axes, row: Row) -> None:
    image = read_image(row["file_name"], "RGB")
    axes.imshow(image)
    _outline(axes, row, "", color=_COLORS[row["predicted"]])
    caption = f"{row['class_name']} {row['score']:.2f}"
    if row.get("category"):
        caption += f"\ntruth: {row['category']}"
    if row.get("gt_class_name"):
        _outline(axes, row, "gt_", color="black", linestyle="--")
        caption += f", {row['gt_class_name']}"
    axes.set_title(caption, fontsize=9, parse_math=False)

    # A square around the detection, moved to lie inside the image.
    x1, y1, x2, y2 = (row[name] for name in CORNERS)
    height, width = image.shape[:2]
    side = min(1.7 * max(x2 - x1, y2 - y1, 20), height, width)
    left = min(max((x1 + x2 - side) / 2, 0), width - side)
    top = min(max((y1 + y2 - side) / 2, 0), height - side)
    axes.set(xlim=(left - 0.5, left + side - 0.5), ylim=(top + side - 0.5, top - 0.5))


def _outline(axes: Axes, row: Row, prefix: str, **style: Any) -> None:
    x1, y1, x2, y2 = (row[prefix + name] for name in CORNERS)
    # Matplotlib puts a pixel's centre, not its corner, on whole coordinates.
    corner = (x1 - 0.5, y1 - 0.5)
    axes.add_patch(Rectangle(corner, x2 - x1, y2 - y1, fill=False, linewidth=1.8, **style))
