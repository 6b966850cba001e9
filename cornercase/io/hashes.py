"""Know an image by its file's content. Names won't do: every drive has its own 000001.jpg.

An image's hash is `SAMPLE:DIGEST`. The digest covers the whole file. The sample covers its size
and middle 4 kB, and is all that files of format 1 hold, so it is what those are compared by.
"""

import hashlib
import os
from collections.abc import Collection, Iterable
from functools import lru_cache

from .files import open_binary
from .reader import split_frame

_SAMPLE_BYTES = 4096


def image_hash(name: str) -> str | None:
    """None if the file can't be read."""
    path, frame = split_frame(name)
    try:
        if frame is None:
            size, middle, digest = _read(path)
        else:
            status = os.stat(path)
            size, middle, digest = _read_once(path, status.st_size, status.st_ctime_ns)
    except (OSError, ValueError):
        return None
    start = (f"{size}:" if frame is None else f"{size}:{frame}:").encode()
    sample = int.from_bytes(hashlib.sha256(start + middle).digest()[:8], "little", signed=True)
    return f"{sample}:{hashlib.sha256(start + digest).hexdigest()[:16]}"


def _read(path: str) -> tuple[int, bytes, bytes]:
    digest = hashlib.sha256()
    with open_binary(path) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        for _ in range(0, size, 2**20):
            digest.update(file.read(2**20))
        file.seek(max(size - _SAMPLE_BYTES, 0) // 2)
        return size, file.read(_SAMPLE_BYTES), digest.digest()


@lru_cache(maxsize=64)
def _read_once(path: str, *version: int) -> tuple[int, bytes, bytes]:
    return _read(path)


def sample_of(hash_: str) -> str:
    return hash_.partition(":")[0]


def digest_of(hash_: str | None) -> str:
    """Empty for a hash of format 1, and for none."""
    return (hash_ or "").partition(":")[2]


def is_unchanged(name: str, stored: str | None) -> bool:
    if stored is None:
        return True
    found = image_hash(name)
    return found is not None and stored in (found, sample_of(found))


def hashes_among(hashes: Iterable[str], known: Collection[str]) -> list[bool]:
    """Whether each hash is one of the `known`. Either side may be of format 1."""
    hashes = list(hashes)
    samples = () if all(map(digest_of, hashes)) else set(map(sample_of, known))
    return [x in known or sample_of(x) in known or x in samples for x in hashes]
