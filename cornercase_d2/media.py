"""Find images and videos, and write changed copies of them."""

import os
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from .errors import require
from .files import PathLike, replacing
from .pixels import open_video, read_image

IMAGE_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".ppm",
    ".pgm",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
}
VIDEO_SUFFIXES = {".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg"}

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


def redraw(source: Path, target: Path, change: Change) -> None:
    """Write the image, or each frame of the video, as `change` returns it."""
    with replacing(target, target.suffix) as scratch:
        if is_video(source):
            _redraw_video(source, scratch, change)
        else:
            Image.fromarray(change(np.asarray(read_image(str(source))))).save(scratch, quality=92)


def _redraw_video(source: Path, target: Path, change: Change) -> None:
    import cv2

    reader = open_video(str(source))
    more, frame = reader.read()
    require(more, f"Can't read {source} as a video.")
    codec, rate = cv2.VideoWriter.fourcc(*"mp4v"), reader.get(cv2.CAP_PROP_FPS)
    writer = cv2.VideoWriter(str(target), codec, rate, frame.shape[1::-1])
    require(writer.isOpened(), "This build of OpenCV can't write MP4 video.")
    total = max(int(reader.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
    with tqdm(total=total, unit="frame", leave=False, disable=None) as bar:
        while more:
            writer.write(np.ascontiguousarray(change(frame[:, :, ::-1])[:, :, ::-1]))
            bar.update()
            more, frame = reader.read()
    writer.release()
