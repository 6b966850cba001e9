"""Which images a detector was trained on."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from ..errors import InputError
from ..io.bundle_names import BundleName
from ..io.hashes import digest_of, image_hash, sample_of
from ..io.reader import split_frame


@dataclass(frozen=True)
class TrainingImages:
    """The images of some data sets, of some hashes and of some folder names.

    Attributes:
        datasets: each lists its files when it is called.
        digests, samples: the two parts of an image's hash. Checkpoints of format 1 have samples.
    """

    datasets: Sequence[Callable[[], list[str]]] = ()
    digests: frozenset[str] = frozenset()
    samples: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()
    _by_size: dict[int | None, set[str]] = field(default_factory=dict, compare=False)

    def __or__(self, other: TrainingImages) -> TrainingImages:
        return TrainingImages(
            [*self.datasets, *other.datasets],
            self.digests | other.digests,
            self.samples | other.samples,
            self.folders | other.folders,
        )

    @cached_property
    def _files(self) -> dict[int | None, list[str]]:
        """The data sets' files by size, so that only those that may be copies are read."""
        files = defaultdict(list)
        for list_files in self.datasets:
            # A machine that only evaluates may not have the training set.
            with suppress(InputError), ThreadPoolExecutor(8) as pool:
                names = list_files()
                for file, size in zip(names, pool.map(_size, names), strict=True):
                    files[size].append(file)
        files.pop(0, None)
        return dict(files)

    def holds(self, file_name: str, hash_: str | None) -> bool | None:
        """None if nothing is known of the training images."""
        if not (self._files or self.digests or self.samples or self.folders):
            return None
        if (size := _size(file_name)) not in self._by_size:
            self._by_size[size] = digests_of(self._files.get(size, ()))
        own = {digest_of(hash_), *_origins([file_name])}
        return (
            PurePath(file_name).parent.name in self.folders
            or sample_of(hash_ or "") in self.samples
            or any(own & x for x in (self.digests, self._by_size[size], self._origins))
        )

    @cached_property
    def _origins(self) -> set[str]:
        return _origins(file for files in self._files.values() for file in files)


def digests_of(file_names: Sequence[str]) -> set[str]:
    """Those of the files, and of the images that a bundle's files were made from."""
    # Threads hide the latency of a network disk.
    with ThreadPoolExecutor(8) as pool:
        return set(filter(None, map(digest_of, pool.map(image_hash, file_names)))) | _origins(
            file_names
        )


def _origins(file_names: Iterable[str]) -> set[str]:
    return {name.content for name in map(BundleName.of, file_names) if name}


def _size(file_name: str) -> int | None:
    """0 for a file that is not there, and None for one that is not on a disk."""
    try:
        return os.path.getsize(split_frame(file_name)[0])
    except (OSError, ValueError):
        return None if "://" in file_name else 0
