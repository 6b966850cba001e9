"""Recognise labels in other formats than COCO's."""

from pathlib import Path


def require_no_other_format(path: Path) -> None:
    """Raise an error that says how to convert them."""
