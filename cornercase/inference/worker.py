"""Run the model on chunks of images, and write each chunk's rows."""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from detectron2.utils import comm
from tqdm import tqdm

from ..io.image_checks import size_problem
from ..io.labels import Labels
from ..method.embedding import EMBEDDING_SIZE, embedding_column
from ..errors import InputError
from ..method.matching import Matcher
from .rows import missed_rows, object_rows
from ..io.pictures import TooLargeError
from ..store.provenance import CLASS_NAMES
from ..io.reader import split_frame
from cornercase_d2.source import Detector, Inputs
from .inputs import PARTIAL, Item
from ..store.run import Run

_IMAGE_FIELDS = {
    "file_name": pa.string(),
    "height": pa.int64(),
    "width": pa.int64(),
    "status": pa.string(),
    "num_objects": pa.int64(),
    "reason": pa.string(),
    "folder": pa.string(),
    "frame": pa.int64(),
    "image_hash": pa.string(),
    "stamp": pa.string(),
}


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


class ChunkWriter:
    def __init__(self, run: Run, detector: Detector, labels: Labels | None) -> None:
        self._run, self._detector, self._labels = run, detector, labels
        self._made_by = run.provenance
        numbers = [str(index) for index in range(detector.model.num_classes)]
        self._names = self._made_by.get(CLASS_NAMES, numbers)
        self._judge = Matcher.from_config(detector.cfg)

    def write(self, chunks: Sequence[Chunk]) -> int:
        """Return how many images the model saw."""
        names = [item.file_name for chunk in chunks for item in chunk.items if not item.problem]
        inputs, mined = self._detector.read_ahead(names), 0
        # A cluster job's log gets a line a minute.
        pace = {"mininterval": 0.2 if sys.stderr.isatty() else 60, "maxinterval": 60}
        hidden = not names or not comm.is_main_process()
        with tqdm(total=len(names), unit="image", disable=hidden, smoothing=0.02, **pace) as bar:
            for chunk in chunks:
                rows: dict[str, list[Any]] = defaultdict(list)
                for item in chunk.items:
                    image = self._image(item, None if item.problem else next(inputs), rows)
                    rows["images"].append(image)
                    mined += image["status"] == "ok"
                    bar.update(not item.problem)
                tables = {"images": _image_table(rows.pop("images"))}
                tables |= {name: pa.concat_tables(x).combine_chunks() for name, x in rows.items()}
                self._run.write_chunk(chunk.name, tables, self._made_by)
        return mined

    def _image(
        self, item: Item, pending: Future[Inputs] | None, rows: dict[str, list[Any]]
    ) -> dict[str, Any]:
        """The image's row. Its objects are added to `rows`."""
        path, frame = split_frame(item.file_name)
        folder = os.path.dirname(path) if frame is None else path
        row = {**item._asdict(), "folder": folder, "frame": frame}
        try:
            if item.is_note:
                return {**row, "status": PARTIAL, "reason": item.problem}
            if pending is None:
                raise InputError(item.problem)
            inputs = pending.result()
            size = {"height": inputs["height"], "width": inputs["width"]}
            record = {**self._record(item, size), "drive": folder}
        except InputError as error:
            status = "too_large" if isinstance(error, TooLargeError) else "unreadable"
            return {**row, "status": status, "reason": str(error)}

        model = self._detector.model
        samples = model.sample(inputs)
        instances = model.conclude(samples)
        record["image_hash"] = inputs["image_hash"]
        record["in_training"] = matching = None
        if self._labels is not None:
            record["drive"] = self._labels.drive_of(item.image_id) or folder
        if self._labels is not None and self._labels.labelled:
            # Only a table with categories can be fitted on, and needs to say this.
            record["in_training"] = model.trained_on and model.trained_on.holds(
                path, inputs["image_hash"]
            )
            matching = self._judge.image(self._labels, record, instances.to("cpu"))[1]
            rows["missed"].append(missed_rows(record, self._names, matching))
        rows["objects"].append(object_rows(record, instances, self._names, matching))
        return {
            **row,
            **size,
            "status": "ok",
            "num_objects": len(instances),
            "folder": record["drive"],
            "image_hash": record["image_hash"],
            "embedding": samples.embed and samples.embed(),
        }

    def _record(self, item: Item, size: dict[str, int]) -> dict[str, Any]:
        record = {"image_id": item.image_id, "file_name": item.file_name}
        if self._labels is None or not self._labels.labelled:
            return record
        stated = self._labels.records[self._labels.positions[item.image_id]]
        if problem := size_problem(stated, (size["height"], size["width"])):
            raise InputError(problem)
        return {**stated, **record}


def _image_table(rows: list[dict[str, Any]]) -> pa.Table:
    columns = {name: pa.array([x.get(name) for x in rows], t) for name, t in _IMAGE_FIELDS.items()}
    vectors = np.zeros((len(rows), EMBEDDING_SIZE), np.float32)
    for vector, row in zip(vectors, rows, strict=True):
        if row.get("embedding") is not None:
            vector[:] = row["embedding"]
    ids = [row["image_id"] for row in rows]
    return pa.table({"image_id": ids, **columns, "embedding": embedding_column(vectors)})
