"""The analysis page's plots, drawn from its data files' rows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..method.categories import CATEGORIES
from .criteria import SCORE_GROUPS
from .verdicts import Row, calibration_errors


def _column(rows: list[Row], key: str, **equal: Any) -> np.ndarray:
    return np.array([x[key] for x in rows if all(x[k] == v for k, v in equal.items())])


def confusion(rows: list[Row]) -> Figure:
    """The paper's Figure 6."""
    classifiers = list(dict.fromkeys(row["classifier"] for row in rows))
    figure = Figure(figsize=(4.4 * len(classifiers), 3.8), layout="constrained")
    grid = figure.subplots(1, len(classifiers), squeeze=False)[0]
    for axes, name in zip(grid, classifiers, strict=True):
        counts = np.column_stack([_column(rows, key, classifier=name) for key in CATEGORIES])
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (y, x), count in np.ndenumerate(counts):
            color = "white" if shares[y, x] > 0.5 else "black"
            axes.text(x, y, str(count), ha="center", va="center", color=color)
        axes.set_xticks(range(len(CATEGORIES)), CATEGORIES)
        axes.set_yticks(range(len(CATEGORIES)), CATEGORIES)
        axes.set(title=name, xlabel="predicted", ylabel="true")
    return figure


def reliability(rows: list[Row]) -> Figure:
    errors = calibration_errors(rows)
    figure = Figure(figsize=(15, 2.9), layout="constrained")
    for axes, (event, error) in zip(figure.subplots(1, len(errors)), errors.items(), strict=True):
        points = [_column(rows, key, event=event) for key in ("predicted", "observed")]
        top = 1.05 * max(np.max(points), 0.01)
        axes.plot([0, top], [0, top], ":", color="grey")
        axes.plot(*points, "o-")
        axes.set(
            title=f"{event}: error {error:.3f}", xlabel="predicted", xlim=(0, top), ylim=(0, top)
        )
    figure.axes[0].set_ylabel("observed")
    return figure


def class_scores(rows: list[Row]) -> Figure:
    """The paper's Figure 8."""
    figure = Figure(figsize=(15, 3.6), layout="constrained")
    for axes, group in zip(figure.subplots(1, len(SCORE_GROUPS)), SCORE_GROUPS, strict=True):
        keys = ("object", "gt_box_iou", "score_top_mean", "score_top_std", "score_2nd_mean")
        x, overlap, top, std, second = (_column(rows, key, group=group) for key in keys)
        axes.plot(x, overlap, color="tab:blue", label="box IoU")
        axes.plot(x, top, color="red", label="top score")
        axes.fill_between(x, top - std, top + std, color="red", alpha=0.15, label="its deviation")
        axes.plot(x, second, color="green", label="second score")
        axes.plot(x, top + second, color="magenta", label="their sum")
        axes.set(title=group, xlabel="objects, by falling IoU", ylim=(-0.02, 1.05))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure
