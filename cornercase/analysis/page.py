"""Write the analyses of some tables as data files, plots and one page."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from ..inference.earlier_masks import EarlierMasks
from ..io.files import replacing
from ..io.spreadsheet import write_csv
from ..method.criteria import CRITERIA
from ..report.gallery import Gallery
from ..report.overview import Overview
from ..report.reasons import MEANINGS
from ..report.rendering import file_url, write_page
from ..sources.protocol import Source
from ..store.provenance import differences
from . import plots
from .study import Study
from .verdicts import MEASURES, Row

PAGE = "analysis.html"
_PLOTS = {
    "confusion": plots.confusion,
    "reliability": plots.reliability,
    "class_scores": plots.class_scores,
}


def write_analysis(
    folder: Path, studies: dict[str, Study], level: float, source: Source | None = None
) -> None:
    """`source` adds masks to the examples of the tables of format 1 that it made."""
    files: dict[str, list[Row]] = {}
    sections = []
    for number, (name, study) in enumerate(tqdm(studies.items(), unit="table", disable=None), 1):
        results, pictures = study.results(level), {}
        for key, rows in results.items():
            files.setdefault(key, []).extend({"table": name, **row} for row in rows)
        for key, draw in _PLOTS.items():
            with replacing(folder / f"{key}_{number}.png", ".png") as scratch:
                draw(results[key]).savefig(scratch)
                pictures[key] = file_url(scratch.read_bytes(), "png")
        own = {"name": name, "path": study.path, "notes": study.notes, "plots": pictures}
        sections.append({**results, **own, "cards": _cards(study, source)})
    for key, rows in files.items():
        table = (
            pa.Table.from_pylist(rows) if rows else pa.table({"table": pa.array([], pa.string())})
        )
        write_csv(folder / f"{key}.csv", iter([table]))
    write_page(
        folder / PAGE,
        "analysis.html",
        categories=files["categories"],
        classifiers=[_with_intervals(row) for row in files["classifiers"]],
        sections=sections,
        data={"criteria": CRITERIA, "meanings": MEANINGS, "cards": [x["cards"] for x in sections]},
    )


def _with_intervals(row: Row) -> Row:
    cells = {x: f"{row[x]:.3f} ({row[f'{x} low']:.3f} to {row[f'{x} high']:.3f})" for x in MEASURES}
    return {"table": row["table"], "classifier": row["classifier"], **cells}


def _cards(study: Study, source: Source | None) -> list[dict[str, Any]]:
    if source is not None and differences(study.made_by, source.description.provenance(), True):
        source = None
    earlier = EarlierMasks(None if source is None else lambda: source)
    gallery = Gallery(Overview(study.path, with_values=False), study.made_by, earlier)
    examples = study.examples()
    return [
        card
        for row, name in enumerate(examples["file_name"].to_pylist())
        for card in gallery.cards({"object": {name: examples.slice(row, 1)}}, limit=1)
    ]
