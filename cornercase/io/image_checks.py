"""Check a data set's image before the work on it starts."""

from ..errors import InputError
from .pictures import check_depth, picture_size
from .records import Record


def image_problem(record: Record, bit_depth: int = 0) -> str | None:
    """Why this record's image can't be used, if its header tells."""
    try:
        size = picture_size(record["file_name"])
        check_depth(record["file_name"], bit_depth)
    except InputError as error:
        return str(error)
    return size_problem(record, size)


def size_problem(record: Record, size: tuple[int, int]) -> str | None:
    height, width = size
    stated = (record.get("height", height), record.get("width", width))
    if stated == size:
        return None
    cure = "Label the upright image, or strip its EXIF rotation" * (stated == (width, height))
    return (
        f"{record['file_name']} is {width}x{height}, and its record says {stated[1]}x{stated[0]}. "
        f"{cure or 'Use the images that were labelled, or correct the record'}."
    )
