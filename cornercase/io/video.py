"""Decode the frames of a video that a player shows.

They are counted by decoding. A header's count is an estimate, and a packet need not be a frame.
"""

import os
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError, require
from .pictures import MAX_PIXELS, TooLargeError


class Video:
    """One pass over a file's first video stream.

    Attributes:
        rate: frames per second.
    """

    def __init__(self, path: str) -> None:
        import av

        # FFmpeg would print each damaged packet, once torchvision has turned its log on.
        av.logging.set_level(None)
        self.path, self._damaged = path, 0
        # A playlist that is named like a video must not reach the network.
        options = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS)}
        # Earlier releases of PyAV refuse a camera's tags that are not in UTF-8.
        tags: Any = (
            {"metadata_errors": "ignore"} if "metadata_errors" in str(av.open.__doc__) else {}
        )
        try:
            self._file = av.open(os.path.abspath(path), "r", options=options, **tags)
        except av.FFmpegError as error:
            raise InputError(f"Can't read {path} as a video: {error.strerror}.") from error
        cover = av.stream.Disposition.attached_pic
        self._streams = [x for x in self._file.streams.video if not x.disposition & cover]
        require(self._streams and self._streams[0].codec_context, f"{path} holds no video.")
        self._stream = self._streams[0]
        if self._stream.width * self._stream.height > MAX_PIXELS:
            raise TooLargeError(path)
        self.rate = self._stream.guessed_rate or self._stream.average_rate or 25

    def frames(self) -> Iterator[Any]:
        """All that decode, in the order in which they are shown."""
        import av

        packets = 0
        try:
            for packet in self._file.demux(self._stream):
                packets += packet.size > 0
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    self._damaged += 1
                    continue
                self._damaged += packet.is_corrupt or any(x.is_corrupt for x in frames)
                yield from frames
        except av.FFmpegError:
            self._damaged += 1
        # A file that was cut off ends before its index does.
        self._damaged += max(len(self._stream.index_entries) - packets, 0)

    def picture(self, frame: Any) -> Image.Image:
        """Upright, and with square pixels."""
        width = round(frame.width * (self._stream.sample_aspect_ratio or 1))
        if not 0 < width * frame.height <= MAX_PIXELS:
            raise TooLargeError(self.path)
        pixels = frame.to_ndarray(format="rgb24", width=width)
        return Image.fromarray(np.rot90(pixels, round(frame.rotation / 90)))

    def scan(self) -> tuple[int, str | None]:
        """The number of frames, and what of the file they leave out."""
        # Counting needs no exact pixels.
        self._stream.codec_context.options = {"skip_loop_filter": "all", "skip_idct": "all"}
        count, notes = sum(1 for _ in self.frames()), []
        require(count, f"{self.path} holds no frame.")
        if self._damaged:
            notes.append(f"{self.path} has {self._damaged} damaged or lost frames; {count} decode.")
        if len(self._streams) > 1:
            notes.append(
                f"{self.path} has {len(self._streams)} video streams, and only the first is read. "
                f"To get the second: ffmpeg -i {shlex.quote(self.path)} -map 0:v:1 -c copy 2.mp4"
            )
        return count, " ".join(notes) or None
