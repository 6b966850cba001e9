"""What can be learnt of an image file without decoding it."""

import hashlib
import os

from detectron2.utils.file_io import PathManager
from PIL import ExifTags, Image

from ..errors import InputError
from ..pixels import split_frame
from .records import Record

_QUARTER_TURNS = (5, 6, 7, 8)
_SAMPLE_BYTES = 4096


def fingerprint(file_name: str) -> int | None:
    """From a file's size and middle bytes; None if it can't be read.

    Names won't do: copies are renamed, and every drive has its own 000001.jpg.
    """
    path, frame = split_frame(file_name)
    try:
        with PathManager.open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _SAMPLE_BYTES, 0) // 2)
            start = f"{size}:" if frame is None else f"{size}:{frame}:"
            digest = hashlib.sha256(start.encode() + file.read(_SAMPLE_BYTES)).digest()
    except OSError:
        return None
    return int.from_bytes(digest[:8], "little", signed=True)


def upright_size(file_name: str) -> tuple[int, int]:
    """The height and width that Detectron2 reads, which follow the EXIF orientation."""
    try:
        with PathManager.open(file_name, "rb") as file, Image.open(file) as image:
            # PNG's own method decodes the pixels in search of a late tag.
            turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            return image.size if turned else (image.height, image.width)
    except FileNotFoundError as error:
        raise InputError(f"{file_name} is missing. Check the image folder") from error
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{file_name} can't be read as an image. Replace or remove it") from error


def image_problem(record: Record) -> str | None:
    """Why Detectron2 would fail on this record's image, if it would."""
    try:
        height, width = upright_size(record["file_name"])
    except InputError as error:
        return str(error)
    stated = (record.get("height", height), record.get("width", width))
    if stated == (height, width):
        return None
    cure = (
        "Label the upright image, or strip its EXIF rotation" if stated == (width, height) else ""
    )
    return (
        f"{record['file_name']} is {width}x{height}, and its record says {stated[1]}x{stated[0]}. "
        f"{cure or 'Use the images that were labelled, or correct the record'}"
    )
