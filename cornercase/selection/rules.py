"""Choose the images to label, from a run's tables alone. It reads no ground truth."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import coo_matrix, csr_matrix

from ..errors import require
from ..method.embedding import EMBEDDING_SIZE, LOOK_ALIKE, max_similarity, unit_vectors
from ..store.provenance import CLASS_NAMES
from ..store.table import distinct_texts, positions_in, read_pieces, read_provenance
from .greedy import choose
from .values import (
    GAP_VALUE,
    VALUE_COLUMNS,
    Relevance,
    case_chances,
    has_verdicts,
    is_flagged,
    object_values,
)

DEFAULT_SHARE = 0.1


@dataclass(frozen=True)
class Rule:
    """With neither `budget` nor `at_least`, the paper's: every image with a corner case.

    Attributes:
        budget: how many images to take, best first.
        at_least: take only images with this many predicted corner cases.
        empty_share: of the budget, for frames in which the model found nothing.
        image_cost: what an image costs to label, in objects, beyond its objects.
        class_balance: how quickly a class counts less as it is chosen; 0 for not at all.
    """

    budget: int | None = None
    at_least: int | None = None
    relevance: Relevance = field(default_factory=Relevance)
    empty_share: float = 0.02
    image_cost: float = 8.0
    class_balance: float = 1.0

    def __post_init__(self) -> None:
        for name, value in (("--budget", self.budget), ("--at-least", self.at_least)):
            require(value is None or value >= 1, f"{name} must be at least 1, not {value}.")
        require(
            0 <= self.empty_share <= 1, f"--empty-share must be 0 to 1, not {self.empty_share}."
        )
        require(
            0 <= self.class_balance < math.inf, "--class-balance must be 0 or more, and finite."
        )
        require(0 < self.image_cost < math.inf, "--image-cost must be above 0 and finite.")

    def check(self, with_verdicts: bool, class_names: list[str] | None) -> None:
        require(
            with_verdicts or self.at_least is None,
            "--at-least counts predicted corner cases, which needs --decision.",
        )
        for name in self.relevance.class_weights:
            known = name in class_names if class_names else name.isdecimal()
            classes = ", ".join(class_names or ["numbered from 0"])
            require(known, f"There is no class {name!r} to weight. The classes are {classes}.")


class Excluded(NamedTuple):
    """Images that are labelled already: by the names of their copies, and by their looks."""

    file_names: frozenset[str] = frozenset()
    vectors: np.ndarray = np.zeros((0, EMBEDDING_SIZE), np.float32)


class Selection(NamedTuple):
    file_names: list[str]
    # In sentences, for the summary and the report.
    notes: list[str]


class _Sums(NamedTuple):
    values: csr_matrix  # (images, classes)
    flagged: np.ndarray  # the predicted corner cases of each image
    real: np.ndarray  # its expected number of objects
    cases: np.ndarray  # and of corner cases; NaN without calibrated probabilities
    with_verdicts: bool


def select(folder: Path, rule: Rule, excluded: Excluded | None = None) -> Selection:
    """From the objects.parquet, images.parquet and gaps.parquet in `folder`."""
    excluded = excluded or Excluded()
    images = pq.read_table(folder / "images.parquet")
    images = images.filter(pc.equal(images["status"], "ok"))
    names, vectors = images["file_name"].to_pylist(), unit_vectors(images["embedding"])
    sums = _sum_objects(folder, names, rule.relevance)
    rule.check(sums.with_verdicts, read_provenance(folder / "images.parquet").get(CLASS_NAMES))
    eligible = ~_among(images["file_name"], excluded.file_names)
    notes = []
    if len(excluded.file_names):
        notes.append(
            f"Left out {np.sum(~eligible)} labelled images, and all look-alikes of labelled ones."
        )

    budget, at_least = rule.budget, rule.at_least
    if not sums.with_verdicts:
        notes.append("There is no decision function, so images are ranked by the criteria alone.")
        budget = budget or math.ceil(DEFAULT_SHARE * eligible.sum())
    elif budget is None:
        at_least = at_least or 1
    # A budget of images also pays for their objects.
    values = csr_matrix(sums.values.multiply((1 / (rule.image_cost + sums.real))[:, None]))
    blind = (images["num_objects"].to_numpy() == 0) & (sums.real == 0)
    wanted = eligible & (sums.flagged >= at_least if at_least else ~blind)
    if budget is None:
        rows = np.flatnonzero(wanted)
        rows = rows[max_similarity(vectors[rows], excluded.vectors) < LOOK_ALIKE]
        chosen = rows[np.argsort(-np.asarray(values[rows].sum(1)).ravel(), kind="stable")].tolist()
    else:
        folders = distinct_texts(images["folder"])[1]
        by_folder = csr_matrix((np.ones(len(folders)), (np.arange(len(folders)), folders)))

        def best(
            worth: csr_matrix, among: np.ndarray, count: int, balance: float = 2.0
        ) -> list[int]:
            rows = np.flatnonzero(among)
            return rows[
                choose(worth[rows], vectors[rows], count, excluded.vectors, balance)
            ].tolist()

        share = int(rule.empty_share * budget + 1e-9)
        empty = best(by_folder, eligible & blind, share)
        chosen = best(values, wanted, budget - len(empty), rule.class_balance)
        if share == len(empty) < budget - len(chosen) and rule.empty_share and not at_least:
            # Nothing else is left to spend the budget on.
            empty = best(by_folder, eligible & blind, budget - len(chosen))
        chosen += empty
    notes = [_describe(rule, budget, at_least, len(chosen), len(names)), *notes]
    return Selection([names[row] for row in chosen], notes + _findings(chosen, sums, blind))


def _among(column: pa.ChunkedArray, texts: frozenset[str]) -> np.ndarray:
    return pc.is_in(column, pa.array(list(texts), pa.string())).to_numpy()


def _sum_objects(folder: Path, file_names: list[str], relevance: Relevance) -> _Sums:
    positions, count = {name: row for row, name in enumerate(file_names)}, len(file_names)
    (flagged, real, cases), with_verdicts = np.zeros((3, count)), False
    classes: dict[str, int] = {}
    parts = []

    def add(piece: pa.Table, values: np.ndarray, chances: np.ndarray, counts: np.ndarray) -> Any:
        rows = positions_in(piece["file_name"], positions)
        names, codes = distinct_texts(piece["class_name"])
        columns = np.array([classes.setdefault(x, len(classes)) for x in names], np.int64)[codes]
        kept = rows >= 0
        part = coo_matrix((values[kept], (rows[kept], columns[kept])), (count, len(classes) + 1))
        part.sum_duplicates()
        parts.append(part)
        np.add.at(real, rows[kept], chances[kept])
        np.add.at(flagged, rows[kept], counts[kept].astype(np.float64))
        return rows

    for piece in read_pieces(folder / "objects.parquet", VALUE_COLUMNS):
        (values, chances), weights = object_values(piece), relevance.weights(piece)
        rows = add(piece, values * weights, chances, is_flagged(piece) & (weights > 0))
        with_verdicts = has_verdicts(piece)
        np.add.at(cases, rows[rows >= 0], case_chances(piece)[rows >= 0])
    if (folder / "gaps.parquet").exists():
        for piece in read_pieces(folder / "gaps.parquet"):
            weights = relevance.weights(piece)
            add(piece, GAP_VALUE * weights, np.ones(len(piece)), weights > 0)
    data, rows, columns = (
        np.concatenate([getattr(x, k) for x in parts]) for k in ("data", "row", "col")
    )
    matrix = csr_matrix((data, (rows, columns)), (count, len(classes) + 1))
    return _Sums(matrix, flagged, real, cases, with_verdicts)


def _describe(rule: Rule, budget: int | None, at_least: int | None, chosen: int, total: int) -> str:
    parts = []
    if at_least:
        parts.append(f"those with at least {at_least} predicted corner case{'s' * (at_least > 1)}")
    if budget is not None:
        parts.append(f"the best {budget}" if rule.budget else "the best tenth (set --budget)")
    return f"Selected {chosen} of {total} images: {', and of them '.join(parts)}."


def _findings(chosen: list[int], sums: _Sums, blind: np.ndarray) -> list[str]:
    notes = []
    if sums.with_verdicts and np.isfinite(sums.cases).all():
        notes.append(f"They hold an estimated {sums.cases[chosen].sum():.0f} corner cases.")
    if blind.any():
        notes.append(
            f"The model found nothing in {blind.sum()} images; {blind[chosen].sum()} are selected."
        )
    return notes
