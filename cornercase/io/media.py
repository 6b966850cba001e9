"""Find images and videos, and write changed copies of them."""

import os
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import chain, count
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from ..errors import InputError, require
from .files import PathLike, replacing
from .reader import read_image
from .video import Video

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"),
}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".ogv", ".flv", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".mxf"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
}

# From one RGB image to another of its size.
Change = Callable[[np.ndarray], np.ndarray]


def find_media(paths: Sequence[Path]) -> list[Path]:
    """The files among `paths`, and the images and videos that lie directly in its folders."""
    found = []
    for path in paths:
        require(path.exists(), f"There is no file or folder {path}.")
        found += sorted(filter(_is_shown, path.iterdir())) if path.is_dir() else [path]
    require(found, f"There are no images or videos in {paths[0]}.")
    return list(dict.fromkeys(found))


def _is_shown(path: Path) -> bool:
    return is_media(path) and path.is_file() and not path.name.startswith(".")


def is_media(path: PathLike) -> bool:
    return is_video(path) or os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES


def is_video(path: PathLike) -> bool:
    return os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES


def output_names(paths: Sequence[Path]) -> list[str]:
    """A .jpg or .mp4 name for each file, numbered where two would be the same."""
    names: dict[str, str] = {}
    for path in paths:
        suffix = ".mp4" if is_video(path) else ".jpg"
        options = (f"{path.stem}{f'_{n}' if n > 1 else ''}{suffix}" for n in count(1))
        name = next(option for option in options if option.lower() not in names)
        names[name.lower()] = name
    return list(names.values())


def redraw(source: Path, target: Path, change: Change, bit_depth: int = 0) -> None:
    """Write the image, or each frame of the video, as `change` returns it."""
    with replacing(target, target.suffix) as scratch:
        if is_video(source):
            _redraw_video(source, scratch, change)
        else:
            pixels = np.asarray(read_image(str(source), bit_depth))
            Image.fromarray(change(pixels)).save(scratch, quality=92)


def _redraw_video(source: Path, target: Path, change: Change) -> None:
    import av

    video = Video(str(source))
    pictures = (np.asarray(video.picture(frame)) for frame in video.frames())
    first = next(pictures, None)
    if first is None:
        raise InputError(f"{source} holds no frame.")
    with av.open(str(target.resolve()), "w") as file:
        # Every build of FFmpeg has this encoder.
        stream = file.add_stream("mpeg4", Fraction(video.rate).limit_denominator(1001))
        stream.height, stream.width = first.shape[:2]
        stream.bit_rate = int(first.size * video.rate / 4)
        for pixels in tqdm(chain([first], pictures), unit="frame", leave=False, disable=None):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(change(pixels), "rgb24")))
        file.mux(stream.encode())
