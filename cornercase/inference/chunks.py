"""Run a source on chunks of images, and write each chunk's rows."""

import sys
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from tqdm import tqdm

from ..errors import InputError, require
from ..io.pictures import TooLargeError
from ..sources.protocol import Source
from ..store.run import Run
from ..store.schema import PARTIAL
from .distributed import rank
from .inputs import Item
from .loading import Loaded, read_ahead
from .rows import RowMaker, Rows


class Chunk(NamedTuple):
    name: str
    items: list[Item]


def plan(items: Sequence[Item], done: dict[str, str], start: int) -> list[Chunk]:
    """The items that `done` does not have under their stamp, on a grid over all items."""
    # A kill loses little of a small run, and a large run makes few files.
    size = min(max(len(items) // 1000, 32), 512)
    cells = (
        [x for x in items[n : n + size] if not _is_settled(x, done)]
        for n in range(0, len(items), size)
    )
    return [Chunk(f"{start:06}-{n:08}", cell) for n, cell in enumerate(cells) if cell]


def _is_settled(item: Item, done: dict[str, str]) -> bool:
    # A file that is out of reach keeps its results.
    return item.file_name in done and item.stamp in (done[item.file_name], "")


def write_chunks(
    run: Run, chunks: Sequence[Chunk], source: Source, maker: RowMaker, kept: list[int] | None
) -> int:
    """Return how many images the source saw. Only its `kept` classes count, if they are given."""

    def rows_of(item: Item, pending: Future[Loaded]) -> Rows:
        try:
            loaded = pending.result()
        except InputError as error:
            status = "too_large" if isinstance(error, TooLargeError) else "unreadable"
            return maker.of_skipped(item, status, str(error))
        [samples] = source.sample([loaded.prepared])
        require(
            samples.probs.shape[1] - 1 == count,
            f"The source names {count} classes, and gives {samples.probs.shape[1] - 1}.",
        )
        found = source.summarize(samples if kept is None else samples.of_classes(kept))
        return maker.of_image(item, found, loaded.image_hash, loaded.embedding(samples))

    items = [item for chunk in chunks for item in chunk.items if not item.problem]
    inputs, made_by, seen = read_ahead(source, items, maker.labels), run.provenance, 0
    count = source.description.model_classes.count
    # A cluster job's log gets a line a minute.
    pace = {"mininterval": 0.2 if sys.stderr.isatty() else 60, "maxinterval": 60}
    hidden = not items or rank() > 0
    with tqdm(total=len(items), unit="image", disable=hidden, smoothing=0.02, **pace) as bar:
        for chunk in chunks:
            rows = []
            for item in chunk.items:
                if item.problem:
                    status = PARTIAL if item.is_note else "unreadable"
                    rows.append(maker.of_skipped(item, status, item.problem))
                else:
                    rows.append(rows_of(item, next(inputs)))
                    bar.update()
            seen += sum("objects" in one for one in rows)
            run.write_chunk(chunk.name, list(rows), made_by)
    return seen
