"""Write a file whole or not at all, and never over a file of another kind."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import require

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # Parquet readers skip a hidden file, so one that a kill leaves behind does no harm.
    scratch = target.with_name(f".part-{uuid.uuid4().hex}{target.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def require_replaceable(path: Path, start: bytes, kind: str) -> None:
    """Refuse an output path that holds something other than the `kind` that begins with `start`."""
    require(path.is_file() or not path.exists(), f"{path} exists and is not a plain file.")
    if path.exists():
        with path.open("rb") as file:
            found = file.read(len(start))
        require(found in (start, b""), f"{path} exists and is not {kind}. Choose another --output.")
