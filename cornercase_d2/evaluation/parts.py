"""Files that each rank writes a part of, and that one rank joins piece by piece.

No rank ever holds all rows. The ranks need a file system that they share.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from cornercase.inference import distributed
from cornercase.errors import require
from cornercase.io.files import scratch_path

T = TypeVar("T")

_ROWS_PER_BATCH = 8192
_TABLES_PER_BATCH = 256


def conclude(value: T, finish: Callable[[list[T]], Any], is_distributed: bool) -> Any:
    """`finish` of all ranks' values on the first rank. The others wait for it, and get {}."""
    if not is_distributed:
        return finish([value])
    values = distributed.gather(value)
    results = distributed.on_first(lambda: finish(values))
    return results if values else {}


class Part:
    """One rank's rows of a table, appended to a hidden file. It can be sent to another rank."""

    def __init__(self, folder: Path) -> None:
        self._path = scratch_path(folder.resolve())
        self._pending: list[pa.Table] = []
        self._batches = 0

    def append(self, table: pa.Table) -> None:
        self._pending.append(table)
        if len(self._pending) >= _TABLES_PER_BATCH or len(table) >= _ROWS_PER_BATCH:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            table = pa.concat_tables(self._pending).combine_chunks()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file, pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            self._pending, self._batches = [], self._batches + 1

    def drain(self) -> Iterator[pa.Table]:
        """Yield what was flushed, and remove the file."""
        if self._batches:
            require(
                self._path.exists(), f"All ranks must see {self._path.parent}; use a shared disk."
            )
            with self._path.open("rb") as file:
                for _ in range(self._batches):
                    yield pa.ipc.open_stream(file).read_all()
            self._path.unlink()
            self._batches = 0


def drain_all(parts: Sequence[Part]) -> Iterator[pa.Table]:
    for part in parts:
        yield from part.drain()
