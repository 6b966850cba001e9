"""Checkpoints that a kill can't tear, and weights that must fit the model."""

import io
import os
import pickle
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES
from detectron2.utils.file_io import PathManager
from torch import nn

from cornercase.errors import InputError, require
from cornercase.io.files import replacing, write_text
from cornercase.sources.training_images import TrainingImages
from cornercase.sources.weights import require_finite

from . import training_images
from .training_images import is_from_zoo


def require_weights_file(path: str) -> None:
    try:
        found = PathManager.isfile(PathManager.get_local_path(path))
    except OSError as error:
        raise InputError(f"Can't fetch MODEL.WEIGHTS {path}: {error}") from error
    require(found, f"There is no weights file {path} (MODEL.WEIGHTS).")


class Checkpointer(DetectionCheckpointer):
    """
    Attributes:
        trained_on: the training images of the last weights that it loaded, if they are known.
    """

    trained_on: TrainingImages | None = None

    def save(self, name: str, **kwargs: Any) -> None:
        if not self.save_dir or not self.save_to_disk:
            return
        parts = {"model": self.model, **self.checkpointables}
        path = Path(self.save_dir, f"{name}.pth")
        self.logger.info("Saving checkpoint to %s", path)
        with replacing(path) as scratch, scratch.open("wb") as file, io.BytesIO() as content:
            # Given the file, torch would hide a full disk behind an error of its own.
            torch.save({key: part.state_dict() for key, part in parts.items()} | kwargs, content)
            file.write(content.getvalue())
        write_text(path.with_name("last_checkpoint"), path.name)

    def load(self, path: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        self._source = path
        return super().load(path, *args, **kwargs)

    def _load_file(self, filename: str) -> Any:
        try:
            checkpoint = super()._load_file(filename)
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, OSError) as error:
            reason = str(error).partition("\n")[0][:200]
            raise InputError(f"Can't read {filename} as a checkpoint: {reason}") from error
        self.trained_on = training_images.of_weights(self._source, checkpoint)
        return checkpoint

    def _load_model(self, checkpoint: Any) -> Any:
        incompatible = super()._load_model(checkpoint)
        # Training may start with new heads, but weights that fill no layer are a mistake.
        require(
            dict(self.model.named_parameters()).keys() - set(incompatible.missing_keys),
            f"No tensor of {self._source} fits this model. Check MODEL.WEIGHTS.",
        )
        require_finite(self.model, self._source)
        return incompatible


class _Inspector(Checkpointer):
    def _load_model(self, checkpoint: Any) -> None:
        """Nothing is loaded, so `load` returns all that the file holds."""


def recorded_class_names(path: str, count: int | None) -> list[str]:
    """The `count` names that a checkpoint of ours records, or those of the zoo's; else none."""
    if not path:
        return []
    require_weights_file(path)
    status = os.stat(PathManager.get_local_path(path))
    names = _class_names(path, status.st_ino, status.st_ctime_ns)
    return names if count == len(names) or count is None else []


@lru_cache(maxsize=8)
def _class_names(path: str, *version: int) -> list[str]:
    checkpoint = _Inspector(nn.Module()).load(path)
    if is_from_zoo(path, checkpoint):
        return [one["name"] for one in COCO_CATEGORIES if one["isthing"]]
    return list(checkpoint.get("trainer", {}).get("class_names", ()))


class _StrictCheckpointer(Checkpointer):
    def _load_model(self, checkpoint: Any) -> Any:
        incompatible = super()._load_model(checkpoint)
        # A tensor of the wrong shape is skipped, so it counts as missing.
        missing = incompatible.missing_keys
        require(
            not missing,
            f"The weights don't fit this config: {len(missing)} tensors are missing or have "
            f"another shape, such as {', '.join(missing[:2])}. Use the config that trained them.",
        )
        # A deeper network's weights fill every layer, and compute nonsense. A whole head that the
        # config leaves out does no harm.
        parts = {tuple(key.split(".")[:2]) for key in self.model.state_dict()}
        unused = [key for key in incompatible.unexpected_keys if key.endswith(".weight")]
        unused = [key for key in unused if tuple(key.split(".")[:2]) in parts]
        require(
            not unused,
            f"The weights don't fit this config: they have {len(unused)} layers that it lacks, "
            f"such as {', '.join(unused[:2])}. Use the config that trained them.",
        )
        return incompatible


def load_strictly(model: nn.Module, path: str) -> TrainingImages | None:
    """Load weights that must fill the whole model, and return what they were trained on."""
    require(path, "Evaluation needs trained weights. Set MODEL.WEIGHTS.")
    require_weights_file(path)
    checkpointer = _StrictCheckpointer(model)
    checkpointer.load(path)
    return checkpointer.trained_on
