"""Write a table as CSV in which no cell is a formula."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .files import replacing

# A spreadsheet runs text that starts like this, also after a separator of another locale.
_FORMULA = r"(^|[;\t\r\n])([\s\x{feff}\"]*[=+\-@＝＋－＠])"  # noqa: RUF001
# It would turn 007 into 7, and 1-2 into a date.
_NUMBER_LIKE = (
    r"(?i)^(\s*(0\d[\d.,]*|\d{16,}|\d[\d.,]*(e[+-]?\d+|%)|\d+([-/:]\d+)+|true|false)\s*)$"
)


def write_csv(path: Path, pieces: Iterator[pa.Table]) -> int:
    """Return the number of rows. The byte-order mark makes Excel read UTF-8."""
    first, rows = _plain(next(pieces)), 0
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(codecs.BOM_UTF8)
        with csv.CSVWriter(file, first.schema) as writer:
            for piece in chain([first], map(_plain, pieces)):
                writer.write_table(piece)
                rows += len(piece)
    return rows


def append_csv(path: Path, table: pa.Table) -> None:
    """Add rows to a file. Those that it has stay as they are, under the table's heading."""
    text = io.BytesIO()
    csv.write_csv(_plain(table), text)
    heading, _, rows = text.getvalue().partition(b"\n")
    earlier = path.read_bytes().partition(b"\n")[2].strip() if path.exists() else b""
    with replacing(path) as scratch:
        scratch.write_bytes(codecs.BOM_UTF8 + b"\n".join(filter(None, [heading, earlier, rows])))


def _plain(table: pa.Table) -> pa.Table:
    columns = []
    table = table.select([x.name for x in table.schema if not pa.types.is_binary(x.type)])
    for column in table.columns:
        if pa.types.is_nested(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), " ")
        is_text = not pa.types.is_primitive(column.type)
        columns.append(_as_text(column.cast(pa.string())) if is_text else column)
    return pa.table(columns, _as_text(pa.array(table.column_names)).to_pylist())


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.replace_substring_regex(column, _FORMULA, r"\1'\2")
    return pc.replace_substring_regex(column, _NUMBER_LIKE, r"'\1")
