"""Load weights, and refuse those that would leave layers of the model random."""

import pickle
from typing import Any

from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import CfgNode
from detectron2.utils.file_io import PathManager
from torch import nn

from ..errors import InputError, require


def require_weights_file(path: str) -> None:
    try:
        found = PathManager.isfile(PathManager.get_local_path(path))
    except OSError as error:
        raise InputError(f"Can't fetch MODEL.WEIGHTS {path}: {error}") from error
    require(found, f"There is no weights file {path} (MODEL.WEIGHTS).")


class _StrictCheckpointer(DetectionCheckpointer):
    def _load_file(self, filename: str) -> Any:
        try:
            return super()._load_file(filename)
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, OSError) as error:
            reason = str(error).partition("\n")[0][:200]
            raise InputError(f"Can't read {filename} as a checkpoint: {reason}") from error

    def _load_model(self, checkpoint: Any) -> Any:
        incompatible = super()._load_model(checkpoint)
        # A tensor of the wrong shape is skipped, so it counts as missing.
        missing = incompatible.missing_keys
        require(
            not missing,
            f"The weights don't fit this config: {len(missing)} tensors are missing or have "
            f"another shape, such as {', '.join(missing[:2])}. Use the config that trained them.",
        )
        return incompatible


def load_for_inference(model: nn.Module, cfg: CfgNode, resume: bool) -> None:
    """Load MODEL.WEIGHTS or, with `resume`, the last checkpoint in OUTPUT_DIR if there is one."""
    checkpointer = _StrictCheckpointer(model, cfg.OUTPUT_DIR)
    resumed = resume and checkpointer.has_checkpoint()
    path = checkpointer.get_checkpoint_file() if resumed else cfg.MODEL.WEIGHTS
    require(path, "Evaluation needs trained weights. Set MODEL.WEIGHTS.")
    require_weights_file(path)
    checkpointer.load(path)
