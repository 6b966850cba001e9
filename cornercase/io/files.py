"""Read JSON and lists, and write a file whole or not at all."""

import errno
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..errors import InputError, require
from ..plugin import plugin

PathLike = str | os.PathLike[str]
_MAX_TEXT_BYTES = 2**31
_MAX_JSON_BYTES = 2**32


def open_binary(path: PathLike) -> IO[bytes]:
    name = os.fspath(path)
    # Opening a pipe would wait for ever.
    if os.path.exists(name) and not os.path.isfile(name):
        raise OSError(errno.EINVAL, "Not a plain file", name)
    return _path_manager(name).open(name, "rb") if "://" in name else open(name, "rb")


def is_file(path: PathLike) -> bool:
    name = os.fspath(path)
    return _path_manager(name).isfile(name) if "://" in name else os.path.isfile(name)


def _path_manager(address: str) -> Any:
    return plugin("checkpoints", f"The address {address}").PathManager


def scratch_path(folder: Path, suffix: str = ".part") -> Path:
    """A new hidden name. Parquet readers skip it, so a file that a kill leaves does no harm."""
    return folder / f".{uuid.uuid4().hex}{suffix}"


@contextmanager
def replacing(path: PathLike, suffix: str = ".part") -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_path(target.parent, suffix)
    try:
        yield scratch
        # Without this, a power cut can keep the new name and lose the content.
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path`, or its .zip, if the block succeeds."""
    is_empty = path.is_dir() and not any(path.iterdir())
    require(is_empty or not path.exists(), f"{path} exists. Choose another --output.")
    target = path.resolve()
    scratch = scratch_path(target.parent, "")
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if target.suffix.lower() == ".zip":
            with replacing(target) as file, zipfile.ZipFile(file, "w") as archive:
                for member in sorted(scratch.rglob("*.*")):
                    archive.write(member, member.relative_to(scratch))
        else:
            scratch.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_leftovers(folder: Path) -> None:
    """Remove the scratch files of killed runs. Nothing else may be writing to the folder."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.part"):
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def require_replaceable(path: Path, start: bytes, kind: str) -> None:
    """Refuse an output path that holds something other than the `kind` that begins with `start`."""
    require(path.is_file() or not path.exists(), f"{path} exists and is not a plain file.")
    if path.exists():
        with path.open("rb") as file:
            found = file.read(len(start))
        require(found in (start, b""), f"{path} exists and is not {kind}. Choose another --output.")


def read_json(path: PathLike) -> Any:
    """Parse a JSON file in any Unicode encoding, with or without a byte-order mark."""
    require(is_file(path), f"There is no file {path}.")
    with open_binary(path) as file:
        size = file.seek(0, os.SEEK_END)
        require(size <= _MAX_JSON_BYTES, f"{path} is over 4 GB. Split it into several files.")
        file.seek(0)
        try:
            return json.load(file)
        except RecursionError as error:
            raise InputError(f"{path} is JSON that is nested too deeply.") from error
        except ValueError as error:
            raise InputError(f"{path} is not JSON in UTF-8: {error}.") from error


def write_json(path: PathLike, document: Any) -> None:
    write_text(path, json.dumps(document))


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def read_lines(path: Path) -> list[str]:
    """A text file's lines that are not blank, without the space around them."""
    require(path.is_file(), f"There is no file {path}.")
    require(path.stat().st_size <= _MAX_TEXT_BYTES, f"{path} is over 2 GB, too long for a list.")
    problem = f"{path} is not a list in UTF-8 text."
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(problem) from error
    require("\0" not in text, problem)
    return [line for line in map(str.strip, text.split("\n")) if line]
