"""Which images a detector was trained on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath
from typing import Any

import torch

from .data.images import fingerprint
from .data.labels import Labels
from .errors import InputError


class TrainingImages:
    """The images of some registered data sets, of some fingerprints and of some folder names."""

    def __init__(
        self,
        datasets: Sequence[str] = (),
        fingerprints: Iterable[int] = (),
        folders: Iterable[str] = (),
    ) -> None:
        self._datasets, self._given, self._folders = datasets, set(fingerprints), set(folders)

    @classmethod
    def of_weights(cls, path: str, checkpoint: dict[str, Any]) -> TrainingImages | None:
        """What a checkpoint of ours records, or what is known of the model zoo's; else None."""
        if "training_images" in (state := checkpoint.get("trainer", {})):
            stored = state["training_images"]
            return cls((), stored["fingerprints"].tolist(), stored["folders"])
        return cls(folders=["train2017"]) if path.startswith("detectron2://COCO-") else None

    def with_datasets(self, datasets: Sequence[str]) -> TrainingImages:
        return self | TrainingImages(datasets)

    def __or__(self, other: TrainingImages) -> TrainingImages:
        datasets = [*self._datasets, *other._datasets]
        return TrainingImages(datasets, self._given | other._given, self._folders | other._folders)

    @cached_property
    def _fingerprints(self) -> set[int]:
        found = set(self._given)
        for name in self._datasets:
            # A machine that only evaluates may not have the training set.
            with suppress(InputError), ThreadPoolExecutor(8) as pool:
                found.update(filter(None, pool.map(fingerprint, Labels(name).file_names)))
        return found

    def holds(self, file_name: str) -> bool | None:
        """None if nothing is known of the training images."""
        if not self._fingerprints and not self._folders:
            return None
        in_folder = PurePath(file_name).parent.name in self._folders
        return in_folder or fingerprint(file_name) in self._fingerprints

    def state_dict(self) -> dict[str, Any]:
        fingerprints = torch.tensor(sorted(self._fingerprints), dtype=torch.int64)
        return {"fingerprints": fingerprints, "folders": sorted(self._folders)}
