"""The names of a bundle's images, which are all that every labelling tool gives back unchanged.

0001_d3fa91c07be204aa5_9f86d081884c7d65.jpg
stem  drive, pre-labels   the source's content
"""

from __future__ import annotations

import hashlib
import re
from pathlib import PurePath
from typing import NamedTuple

from .reader import split_frame

_NAME = re.compile(r"(.*)_([df])([0-9a-f]{8})([0-9a-f]{8})_([0-9a-f]{16})\.\w+", re.DOTALL)
# Bundles of release 0.2 have a digest of the path alone.
_EARLIER_NAME = re.compile(r".*_([0-9a-f]{12})\.(jpg|png)", re.DOTALL)
_MAX_STEM_BYTES = 120


class BundleName(NamedTuple):
    """
    Attributes:
        stem: for people.
        has_drives: whether the mined images were of several drives, or of a video.
        drive: the `drive_digest` of the image's drive or folder.
        pre_labels: a digest of the labels that it was sent with.
        content: the digest of the image that it was made from.
    """

    stem: str
    has_drives: bool
    drive: str
    pre_labels: str
    content: str

    def __str__(self) -> str:
        kind = "d" if self.has_drives else "f"
        return f"{self.stem}_{kind}{self.drive}{self.pre_labels}_{self.content}"

    @classmethod
    def of(cls, file_name: str) -> BundleName | None:
        found = _NAME.fullmatch(file_name.rpartition("/")[2])
        return cls(found[1], found[2] == "d", found[3], found[4], found[5]) if found else None


def safe_stem(name: str) -> str:
    """A stem for an image or a frame that any file system and shell takes."""
    path, frame = split_frame(name)
    stem = re.sub(r"[^\w+.-]+", "_", PurePath(path).stem).lstrip("._-")
    stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore") or "image"
    return stem if frame is None else f"{stem}_{frame:06}"


def drive_digest(drive: str) -> str:
    return hashlib.sha256(drive.encode(errors="replace")).hexdigest()[:8]


def name_key(file_name: str) -> str | None:
    """What tells a bundle's image from all others, in any folder and behind any prefix."""
    if (name := BundleName.of(file_name)) is not None:
        return name.content
    earlier = _EARLIER_NAME.fullmatch(file_name)
    return earlier[1] if earlier else None


def is_from_bundle(file_name: str) -> bool:
    """Users have names like those of release 0.2 too, so there the folder must fit as well."""
    is_earlier = _EARLIER_NAME.fullmatch(file_name) and "/images/default/" in file_name
    return bool(is_earlier or BundleName.of(file_name))
