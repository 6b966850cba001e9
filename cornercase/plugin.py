"""The one way from the core to its Detectron2 plugin."""

import importlib
from typing import Any

from .errors import InputError


def plugin(module: str, purpose: str) -> Any:
    """A module of `cornercase_d2`. `purpose` says what needs it, should Detectron2 be missing."""
    try:
        return importlib.import_module(f"cornercase_d2.{module}")
    except ModuleNotFoundError as error:
        raise InputError(f"{purpose} needs Detectron2 and torch: {error}.") from error
