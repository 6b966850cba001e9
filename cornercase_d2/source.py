"""A trained source of samples, with the resizing that its evaluation uses."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from PIL import Image

from . import engine
from cornercase.store import provenance
from .data.mapper import prepare
from .engine.classes import with_recorded_names
from cornercase.errors import InputError, require
from cornercase.io.hashes import image_hash
from .modeling import Sampler
from cornercase.io.reader import Reader, split_frame

Inputs = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    """What a command was told of the model, from which a later one can build it again."""

    config_file: str
    opts: Sequence[str] = ()
    imports: Sequence[str] = ()
    folder: str = field(default_factory=os.getcwd)

    def with_opts(self, opts: Sequence[str]) -> Recipe:
        return replace(self, opts=[*self.opts, *opts])

    def experiment(self) -> engine.Experiment:
        with self._in_folder():
            return engine.load_experiment(self.config_file, self.opts, self.imports)

    def load(self) -> Detector:
        with self._in_folder():
            return Detector(self.experiment())

    @contextmanager
    def _in_folder(self) -> Iterator[None]:
        here = os.getcwd()
        # Relative paths in the config count from where the first command ran.
        os.chdir(self.folder if os.path.isdir(self.folder) else here)
        try:
            yield
        finally:
            os.chdir(here)


class Detector:
    """Its model gives no verdicts: those are added to the table, where they can be replaced."""

    def __init__(self, experiment: engine.Experiment) -> None:
        cfg, trainer, _ = experiment
        self.cfg = cfg = with_recorded_names(cfg)
        cfg.merge_from_list(["CORNER_CASE.DECISION", "", "CORNER_CASE.SCORE", "detector"])
        if cfg.MODEL.META_ARCHITECTURE == "GeneralizedRCNN" and trainer is engine.Trainer:
            print("Sampling this stock model with MC-Dropout.", file=sys.stderr)
            cfg.merge_from_list(["MODEL.META_ARCHITECTURE", "MCDropoutRCNN"])
        require(not cfg.MODEL.LOAD_PROPOSALS, "New images have no precomputed proposals.")
        model = engine.trained_model(cfg, trainer=trainer)
        if not isinstance(model, Sampler):
            raise InputError(
                f"{type(model).__name__} draws no samples. "
                "Use MCDropoutRCNN, NMSOffRCNN, EnsembleRCNN or UAD."
            )
        model.decision = None
        self.model = model
        self._mapper = trainer.build_test_mapper(cfg)

    def require_origin(self, made_by: provenance.Provenance) -> None:
        """Refuse to stand in for the model that made a table, unless it is that model."""
        reasons = provenance.differences(made_by, self.model.provenance(), seed_matters=True)
        require(not reasons, f"This is not the model that made the table: {'; '.join(reasons)}.")

    def prepare(self, image: Image.Image) -> Inputs:
        """Detectron2's model input format."""
        return prepare(self._mapper, image)[0]

    def read_ahead(self, names: Iterable[str]) -> Iterator[Future[Inputs]]:
        """Each image's inputs and hash, made in threads while the model works on earlier ones."""
        read, workers = Reader(self.cfg.INPUT.BIT_DEPTH), max(self.cfg.DATALOADER.NUM_WORKERS, 1)

        def load(name: str) -> Inputs:
            return {**self.prepare(read(name)), "image_hash": image_hash(name)}

        waiting: deque[Future[Inputs]] = deque()
        # A video's frames come one after the other, so one thread reads them all.
        with ThreadPoolExecutor(workers) as stills, ThreadPoolExecutor(1) as frames:
            for name in names:
                pool = stills if split_frame(name)[1] is None else frames
                waiting.append(pool.submit(load, name))
                if len(waiting) > 2 * workers:
                    yield waiting.popleft()
            yield from waiting
