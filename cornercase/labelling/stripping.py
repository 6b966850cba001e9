"""Save an image for people outside the house: the pixels that the model saw, and nothing else."""

import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from ..io.reader import split_frame

_MARKER = re.compile(rb"\xff([^\x00\xff\xd0-\xd7])")
_START, _END, _SCAN, _ADOBE = b"\xff\xd8", 0xD9, 0xDA, 0xEE
# Frame headers and the decoder's tables. The other segments are comments and applications' data.
_PICTURE_SEGMENTS = {*range(0xC0, 0xD0), _SCAN, 0xDB, 0xDD}
_ADOBE_BYTES = 16


def save_pixels(name: str, image: Image.Image, stem: Path) -> str:
    """Return the file's name. A JPEG stays one if it shows `image` without its tags."""
    content = Path(name).read_bytes() if split_frame(name)[1] is None else b""
    if content.startswith(_START) and _shows(content := _stripped(content), image):
        (target := Path(f"{stem}.jpg")).write_bytes(content)
    else:
        Image.fromarray(np.asarray(image)).save(target := Path(f"{stem}.png"), compress_level=3)
    return target.name


def _stripped(jpeg: bytes) -> bytes:
    """Encoding it again would change the pixels, so its segments are copied."""
    parts, marker = [_START], _MARKER.search(jpeg, len(_START))
    while marker and (kind := marker[1][0]) != _END:
        start, end = marker.start(), marker.end() + int.from_bytes(jpeg[marker.end() :][:2], "big")
        marker = _MARKER.search(jpeg, end)
        if kind == _SCAN:
            parts.append(jpeg[start : marker.start() if marker else end])
        # Adobe's segment says how the colours are coded.
        elif kind in _PICTURE_SEGMENTS or (kind == _ADOBE and end - start == _ADOBE_BYTES):
            parts.append(jpeg[start:end])
    return b"".join([*parts, bytes([0xFF, _END])])


def _shows(jpeg: bytes, image: Image.Image) -> bool:
    try:
        with Image.open(io.BytesIO(jpeg)) as stored:
            return np.array_equal(np.asarray(stored), np.asarray(image))
    except OSError:
        return False
