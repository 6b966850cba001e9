"""Decode images and video frames to upright 8-bit RGB.

A frame is named like a file, as `drive.mp4#frame=120`, counted from 0.
"""

import re
import warnings
from typing import Any

import numpy as np
from detectron2.utils.file_io import PathManager
from PIL import Image, ImageOps

from .errors import InputError, require

MAX_PIXELS = 2**26
_FRAME = re.compile(r"(.*)#frame=(\d{1,9})", re.DOTALL)


class TooLargeError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has more than {MAX_PIXELS:,} pixels. Scale it down or tile it.")


def frame_name(path: str, frame: int) -> str:
    return f"{path}#frame={frame}"


def split_frame(name: str) -> tuple[str, int | None]:
    """The file's path, and the frame's number if the name has one."""
    found = _FRAME.fullmatch(name)
    return (found[1], int(found[2])) if found else (name, None)


def reading_order(name: str) -> tuple[str, int]:
    path, frame = split_frame(name)
    return path, frame or 0


def read_image(path: str) -> Image.Image:
    """For an 8-bit image, the very pixels that Detectron2 reads."""
    try:
        with PathManager.open(path, "rb") as file, Image.open(file) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError as error:
        raise TooLargeError(path) from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"Can't read {path} as an image.") from error
    # Pillow's decoders raise all of these on damaged files.
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError) as error:
        raise InputError(f"Can't read {path} as an image: {error}.") from error
    require(image.mode != "F", f"{path} holds floats, whose range is unknown. Save it as integers.")
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image).clip(0, 2**16 - 1) >> 8).astype(np.uint8))
    return image.convert("RGB")


def open_video(path: str, packets_only: bool = False) -> Any:
    import cv2

    options = [cv2.CAP_PROP_FORMAT, -1] if packets_only else []
    video = cv2.VideoCapture(path, cv2.CAP_FFMPEG, options)
    require(video.isOpened(), f"Can't read {path} as a video.")
    if video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
        raise TooLargeError(path)
    return video


def count_frames(path: str) -> int:
    """By going through the packets, because a header's count is an estimate."""
    count = sum(1 for _ in iter(open_video(path, packets_only=True).grab, False))
    require(count, f"{path} holds no frame.")
    return count


class Reader:
    """Reads images and frames by name. Frames are quickest in `reading_order`.

    It never seeks, since a seek can land on another frame than the one that was asked for.
    """

    def __init__(self) -> None:
        self._path, self._next = "", 0
        self._video: Any = None
        # The limit above is lower than the one that Pillow warns of.
        warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

    def __call__(self, name: str) -> Image.Image:
        path, frame = split_frame(name)
        if frame is None:
            return read_image(path)
        if path != self._path or frame < self._next:
            self._video, self._path, self._next = open_video(path), path, 0
        for _ in range(self._next, frame):
            self._video.grab()
        self._next = frame + 1
        found, pixels = self._video.read()
        require(found, f"Can't read frame {frame} of {path}.")
        return Image.fromarray(pixels[:, :, ::-1])
