"""The error for what the user has to change."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class UADError(ValueError):
    """A setting or a file that can't work."""


def choose(options: Mapping[str, T], key: str, name: str) -> T:
    """The option that the setting `MODEL.UAD.<key>` names."""
    if name not in options:
        raise UADError(f"MODEL.UAD.{key} is {name!r}; it may be {', '.join(options)}.")
    return options[name]
