"""A mining run's folder: what it was started with, and the files that it has so far."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..decision import DecisionFunction
from ..errors import require
from ..io.files import remove_leftovers, replacing
from .provenance import CLASS_NAMES, Provenance, bit_depth_of, differences
from .state import StateFile
from .table import write_table
from cornercase_d2.source import Detector, Recipe

# In the order in which they are written. The images come last and so mark the rest as whole.
TABLES = ("objects", "missed", "images")
SELECTED, REPORT = "selected.txt", "report.html"
_RESULTS = (*(f"{name}.parquet" for name in (*TABLES, "gaps", "labelled")), SELECTED, REPORT)
# A copy, under a name that no user gives to the original.
_DECISION = "decision_used.json"


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.state = StateFile(self.folder / "run.json", "cornercase mining run")
        self._chunks = self.folder / ".chunks"
        self._detector: Detector | None = None

    @classmethod
    def finished(cls, folder: Path) -> Run:
        run = cls(folder)
        require(run.state.path.is_file(), f"{folder} is not the output of `cornercase mine`.")
        require(
            run.is_joined and not run.chunks() and not run.state.read().get("moving"),
            f"The run in {folder} is not finished. Start the same `cornercase mine` again.",
        )
        return run

    @property
    def digest(self) -> str:
        """Of all that the joined tables depend on beyond their images."""
        judged_by = self.decision_file.read_bytes() if self.decision_file else b""
        return hashlib.sha256(json.dumps(self.provenance).encode() + judged_by).hexdigest()

    @property
    def is_joined(self) -> bool:
        return self.state.read().get("joined") == self.digest

    def begin(self, identity: dict[str, Any], recipe: Recipe, class_names: list[str] | None) -> int:
        """Start or continue a run, and return how often it was started before."""
        if self.state.read() and not self.chunks() and not self.table("objects").exists():
            # A start that got nowhere has nothing to protect.
            for name in (_DECISION, self.state.path.name):
                (self.folder / name).unlink(missing_ok=True)
        state = self.state.claim(identity, _RESULTS)
        self.require_origin(identity["provenance"])
        names = state.get("class_names") or class_names
        require(
            class_names in (names, None),
            f"The run in {self.folder} has the classes {names}. Choose another --output.",
        )
        starts = state.get("starts", 0)
        self.state.update(recipe=asdict(recipe), class_names=names, starts=starts + 1)
        for folder in (self.folder, self._chunks):
            remove_leftovers(folder)
        return starts

    @property
    def provenance(self) -> Provenance:
        state = self.state.read()
        names = {CLASS_NAMES: state["class_names"]} if state.get("class_names") else {}
        return {**state["identity"]["provenance"], **names}

    @property
    def bit_depth(self) -> int:
        return bit_depth_of(self.provenance)

    def require_origin(self, made_by: Provenance) -> None:
        reasons = "; ".join(differences(self.provenance, made_by, seed_matters=True)[:4])
        require(
            not reasons, f"{self.folder} holds another run: {reasons}. Choose another --output."
        )

    def recipe(self, opts: Sequence[str] = ()) -> Recipe:
        return Recipe(**self.state.read()["recipe"]).with_opts(opts)

    def detector(self, opts: Sequence[str] = ()) -> Detector:
        """The model that made this run, built once."""
        if self._detector is None:
            self.use(self.recipe(opts).load())
        assert self._detector is not None
        return self._detector

    def use(self, detector: Detector) -> None:
        detector.require_origin(self.provenance)
        self._detector = detector

    def keep_decision(self, path: Path, replace: bool) -> None:
        content, copy = path.read_bytes(), self.folder / _DECISION
        require(
            replace or not copy.exists() or copy.read_bytes() == content,
            f"The verdicts in {self.folder} are another decision function's. Choose another "
            "--output, or pass --replace-decision to judge the same objects again.",
        )
        with replacing(copy) as scratch:
            scratch.write_bytes(content)

    @property
    def decision_file(self) -> Path | None:
        return self.folder / _DECISION if (self.folder / _DECISION).exists() else None

    def decision(self) -> DecisionFunction | None:
        return DecisionFunction.load(self.decision_file) if self.decision_file else None

    def table(self, name: str, chunk: str | None = None) -> Path:
        """The path of one of the run's tables, or of a chunk's part of it."""
        if chunk is None:
            return self.folder / f"{name}.parquet"
        return self._chunks / f"{chunk}.{name}.parquet"

    def stored_tables(self) -> list[Path]:
        """Those that hold mined images, joined or not."""
        paths = [
            self.table(x, chunk) for chunk in (None, *self.chunks()) for x in (*TABLES, "gaps")
        ]
        return [path for path in paths if path.exists()]

    def chunks(self) -> list[str]:
        """The whole ones that are not joined yet, oldest first."""
        return sorted(path.name.partition(".")[0] for path in self._chunks.glob("*.images.parquet"))

    def write_chunk(self, chunk: str, tables: dict[str, pa.Table], made_by: Provenance) -> None:
        for name in TABLES:
            if name in tables:
                write_table(self.table(name, chunk), tables[name], made_by)

    def remove_chunks(self) -> None:
        # Oldest first, so that a kill can't leave one that a removed one had replaced.
        for chunk in self.chunks():
            self.table("images", chunk).unlink()
        shutil.rmtree(self._chunks, ignore_errors=True)
