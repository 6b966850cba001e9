"""Keep two jobs out of one folder."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from ..errors import InputError, require

_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)


@contextmanager
def locked(folder: Path, only_reads: bool = False) -> Iterator[bool]:
    """Yield whether the folder can be written. If not, only a job that `only_reads` goes on."""
    require(folder.is_dir() or not folder.exists(), f"{folder} exists and is not a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout as error:
        # Without flock the lock is a plain file, which outlives a job that is killed.
        is_file = isinstance(lock, filelock.SoftFileLock)
        cure = f" If it was killed, delete {lock.lock_file}." * is_file
        raise InputError(
            f"Another job is working in {folder}. Wait for it, or write to another folder.{cure}"
        ) from error
    except OSError as error:
        if not (only_reads and error.errno in _READ_ONLY):
            raise InputError(f"Can't write to {folder}: {error.strerror}.") from error
    try:
        yield lock.is_locked
    finally:
        lock.release()
