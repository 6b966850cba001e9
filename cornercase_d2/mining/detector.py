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

import numpy as np
import torch
from detectron2.data import transforms
from detectron2.data.detection_utils import convert_PIL_to_numpy
from PIL import Image

from .. import engine, provenance
from ..errors import InputError, require
from ..modeling import Sampler
from ..pixels import Reader, split_frame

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
        self.cfg = cfg = cfg.clone()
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
        data = transforms.AugInput(convert_PIL_to_numpy(image, self._mapper.image_format))
        try:
            self._mapper.augmentations(data)
        except ValueError as error:
            raise InputError(f"Can't resize a {image.width}x{image.height} image.") from error
        pixels = torch.from_numpy(np.ascontiguousarray(data.image.transpose(2, 0, 1)))
        return {"image": pixels, "height": image.height, "width": image.width}

    def read_ahead(self, names: Iterable[str]) -> Iterator[Future[Inputs]]:
        """Each image's inputs, decoded in threads while the model works on those before it."""
        read, workers = Reader(), max(self.cfg.DATALOADER.NUM_WORKERS, 1)
        waiting: deque[Future[Inputs]] = deque()
        # A video's frames come one after the other, so one thread reads them all.
        with ThreadPoolExecutor(workers) as stills, ThreadPoolExecutor(1) as frames:
            for name in names:
                pool = stills if split_frame(name)[1] is None else frames
                waiting.append(pool.submit(lambda name: self.prepare(read(name)), name))
                if len(waiting) > 2 * workers:
                    yield waiting.popleft()
            yield from waiting
