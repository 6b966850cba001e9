"""Recognise the images that a decision function was fitted on."""

import hashlib
import json

import numpy as np
import pyarrow as pa

from ..io.hashes import hashes_among
from ..store.table import distinct_texts

_BY_CONTENT = "content"


def record_images(table: pa.Table) -> frozenset[str]:
    """Keys for the table's images: by name and, where the table allows, by content."""
    hashes = _content_keys(table)
    return frozenset([*image_keys(table)[0], *([_BY_CONTENT, *hashes[0]] if hashes else [])])


def rows_among(table: pa.Table, recorded: frozenset[str]) -> np.ndarray:
    """Whether each row's image is one of those recorded. Content decides, if both sides have it."""
    if _BY_CONTENT in recorded and (content := _content_keys(table)):
        return np.array(hashes_among(content[0], recorded), dtype=bool)[content[1]]
    keys, rows = image_keys(table)
    return np.array([key in recorded for key in keys], dtype=bool)[rows]


def _content_keys(table: pa.Table) -> tuple[list[str], np.ndarray] | None:
    if "image_hash" not in table.column_names or table["image_hash"].null_count:
        return None
    return distinct_texts(table["image_hash"])


def image_keys(table: pa.Table) -> tuple[list[str], np.ndarray]:
    """A digest per distinct image, and each row's index into them.

    An image is known by its id, folder and name, so that moving a data set does not hide it.
    """
    ids, id_codes = distinct_texts(table["image_id"].cast(pa.string()).fill_null(""))
    files, file_codes = distinct_texts(table["file_name"].cast(pa.string()).fill_null(""))
    pairs, rows = np.unique(id_codes * len(files) + file_codes, return_inverse=True)
    texts = (
        json.dumps([ids[pair // len(files)], files[pair % len(files)].split("/")[-2:]])
        for pair in pairs.tolist()
    )
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts], rows


def group_folds(table: pa.Table, count: int, seed: int) -> np.ndarray:
    """Each row's fold, which it shares with its drive or, if there is only one, with its image."""
    groups = distinct_texts(table["drive"])[1] if "drive" in table.column_names else np.zeros(1)
    if not groups.any():
        groups = image_keys(table)[1]
    elif groups.min() < 0:
        # An image without a drive is a group of its own.
        groups = np.where(groups < 0, groups.max() + 1 + image_keys(table)[1], groups)
        groups = np.unique(groups, return_inverse=True)[1]
    return (np.random.default_rng(seed).permutation(groups.max(initial=0) + 1) % count)[groups]
