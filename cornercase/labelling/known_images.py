"""Which returned images a training file already has, and which drive the others belong to."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..errors import InputError, require
from ..io.bundle_names import BundleName, drive_digest, name_key, safe_stem
from ..io.hashes import digest_of, image_hash
from ..io.layouts import uploaded_name
from ..io.reader import read_image
from ..io.records import Record
from ..io.splits import drives


class Listed(NamedTuple):
    """An image of a COCO file. `file` is None if it was not found."""

    name: str
    size: tuple[int, int]
    file: str | None

    @property
    def likeness(self) -> tuple[str, tuple[int, int]]:
        """What an image keeps through export and upload, and may share with other images."""
        name = uploaded_name(self.name)
        own = BundleName.of(name)
        stem = own.stem if own else re.sub(r"_[0-9a-f]{12}$", "", safe_stem(name))
        return re.sub(r"[\W_]+", "", stem), self.size


def find_known(returned: Sequence[Listed], training: Sequence[Listed]) -> list[list[int]]:
    """For each returned image, the training images that are the same picture."""
    sizes = {image.size for image in returned}
    candidates = [n for n, image in enumerate(training) if image.size in sizes]
    by_key, by_likeness = defaultdict(list), defaultdict(list)
    for index, keys in zip(candidates, _keys([training[n] for n in candidates]), strict=True):
        by_likeness[training[index].likeness].append(index)
        for key in keys:
            by_key[key].append(index)
    matches = []
    for image, keys in zip(returned, _keys(returned), strict=True):
        same = {
            index for key in keys for index in by_key[key] if training[index].size == image.size
        }
        alike = () if same else by_likeness[image.likeness]
        matches.append(sorted(same) or [n for n in alike if _same_pixels(image, training[n])])
    return matches


def _keys(images: Sequence[Listed]) -> list[set[str]]:
    def keys(image: Listed) -> set[str]:
        content = image.file and digest_of(image_hash(image.file))
        return set(filter(None, [name_key(image.name), content]))

    with ThreadPoolExecutor(8) as pool:
        return list(
            tqdm(pool.map(keys, images), "Comparing", len(images), leave=False, disable=None)
        )


def _same_pixels(returned: Listed, known: Listed) -> bool:
    """For namesakes whose files differ. A tool may have saved one anew."""
    sent, earlier = BundleName.of(returned.name), BundleName.of(known.name)
    # Such a name holds its source's digest, which would have matched.
    if sent and (earlier or (known.file and not returned.file)):
        return False
    require(
        returned.file and known.file,
        f"{returned.name} has the name and size of the training image {known.name}, and may be "
        "the same picture or another. Name both folders with --training-images and --images.",
    )
    with suppress(InputError):
        a, b = (np.asarray(read_image(str(image.file), 16)) for image in (returned, known))
        return np.array_equal(a, b)
    return False


def drives_of(returned: Sequence[Record], training: Sequence[Record]) -> list[str | None]:
    """Each returned image's drive, under the training set's name for it if it has one."""
    named = drives(training) or [None] * len(training)
    known: dict[str, str | None] = {}
    folders = (os.path.dirname(os.path.abspath(record["file_name"])) for record in training)
    for folder, drive in dict.fromkeys(zip(folders, named, strict=True)):
        parts = PurePath(folder).parts
        for text in [
            *(os.path.join(*parts[n:]) for n in range(len(parts))),
            *[drive] * bool(drive),
        ]:
            known.setdefault(drive_digest(str(text)), drive)
    found = drives(returned) or [None] * len(returned)
    all_have_drives = bool(named) and None not in named
    for index, record in enumerate(returned):
        if (name := BundleName.of(record["file_name"])) and found[index] is None:
            # A lone folder is a drive only among drives.
            own = f"drive-{name.drive}" if name.has_drives or all_have_drives else None
            found[index] = known.get(name.drive, own)
    return found
