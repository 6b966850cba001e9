"""Describe the images that are labelled already, so that a selection can leave them out."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from ..io.bundle_names import name_key
from ..method.embedding import EMBEDDING_SIZE, embedding_column, unit_vectors
from ..errors import InputError
from ..io.hashes import digest_of, image_hash, sample_of
from ..store.table import write_table
from ..inference.inputs import Item, Source
from ..store.run import Run
from .rules import Excluded

_COLUMNS = ["file_name", "stamp", "image_hash", "embedding"]


def describe_labelled(run: Run, inputs: Sequence[str], opts: Sequence[str] = ()) -> Excluded:
    """`inputs` are of the kinds that can be mined. The model sees each new image once."""
    every, scans = run.state.read()["identity"]["--every"], run.state.read().get("videos", {})
    items = [x for given in inputs for x in Source.of(given).items(every, scans) if not x.is_note]
    paths = [run.table(name) for name in ("images", "labelled") if run.table(name).exists()]
    tables = [pq.read_table(x, columns=_COLUMNS) for x in paths]
    known = pa.concat_tables(tables)
    usable = known["image_hash"].is_valid().to_pylist()
    # The first word of a stamp is the file's own.
    stamps = (stamp.partition(" ")[0] for stamp in known["stamp"].to_pylist())
    keys = zip(known["file_name"].to_pylist(), stamps, strict=True)
    rows = {key: row for row, key in enumerate(keys) if usable[row]}
    new = [item for item in items if (item.file_name, item.stamp) not in rows]
    found = known.take(
        [rows[x.file_name, x.stamp] for x in items if (x.file_name, x.stamp) in rows]
        or pa.array([], pa.int64())
    )
    if new:
        added = _embed(run, new, opts).cast(known.schema)
        kept = pa.concat_tables([*tables[1:], added])
        write_table(run.table("labelled"), kept, run.provenance)
        found = pa.concat_tables([found, added])
    names = {item.file_name for item in items} | _copies(tables[0], found)
    return Excluded(frozenset(names), unit_vectors(found["embedding"]))


def _copies(mined: pa.Table, labelled: pa.Table) -> set[str]:
    """The mined images that are copies of labelled ones, or that those were exported from."""

    def pairs(table: pa.Table) -> Iterator[tuple[str, str]]:
        table = table.filter(table["image_hash"].is_valid())
        return zip(table["file_name"].to_pylist(), table["image_hash"].to_pylist(), strict=True)

    def digest(name: str, stored: str) -> str:
        return digest_of(stored) or digest_of(image_hash(name))

    samples = {sample_of(stored) for _, stored in pairs(labelled)}
    digests = {digest(*pair) for pair in pairs(labelled)} - {""}
    digests |= {name_key(name) or "" for name, _ in pairs(labelled)} - {""}
    return {
        name
        for name, stored in pairs(mined)
        if (digest_of(stored) or sample_of(stored) in samples) and digest(name, stored) in digests
    }


def _embed(run: Run, items: list[Item], opts: Sequence[str]) -> pa.Table:
    for item in items:
        if item.problem:
            raise InputError(f"A labelled image can't be compared. {item.problem}")
    detector, names = run.detector(opts), [item.file_name for item in items]
    vectors = np.zeros((len(items), EMBEDDING_SIZE), np.float32)
    pending = tqdm(detector.read_ahead(names), "Labelled images", len(names), disable=None)
    hashes = []
    for vector, inputs in zip(vectors, pending, strict=True):
        hashes.append(inputs.result()["image_hash"])
        if (embed := detector.model.sample(inputs.result()).embed) is not None:
            vector[:] = embed()
    return pa.table([names, [x.stamp for x in items], hashes, embedding_column(vectors)], _COLUMNS)
