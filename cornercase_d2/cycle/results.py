"""The cycles' figures as a table, and as the paper's Figure 7."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv

from cornercase.io.files import replacing

CORNER_CASES, RANDOM, ALL_DATA = "corner cases", "random", "all data"
_PANELS = {
    "AP": "Box AP",
    "TP": "TPs, % of predictions",
    "corner_cases": "Corner cases, % of predictions",
    "FN": "Missed, % of objects",
    "images": "Labelled training images",
}


def write_results(folder: Path, rows: list[dict[str, Any]]) -> None:
    from matplotlib.figure import Figure

    with replacing(folder / "cycles.csv") as scratch:
        csv.write_csv(pa.Table.from_pylist(rows), scratch)
    figure = Figure(figsize=(15, 3.4), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        for choice, style in ((CORNER_CASES, "o-"), (RANDOM, "s--")):
            if own := [row for row in rows if row["choice"] == choice]:
                axes.plot([x["cycle"] for x in own], [x[key] for x in own], style, label=choice)
        for row in rows:
            if row["choice"] == ALL_DATA:
                axes.axhline(row[key], color="black", linestyle=":", label=ALL_DATA)
        axes.set(title=title, xlabel="cycle", xticks=sorted({row["cycle"] for row in rows}))
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    with replacing(folder / "cycles.png", ".png") as scratch:
        figure.savefig(scratch)
