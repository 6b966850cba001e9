"""Detectron2's data set records, and a list of them that processes can share."""

import gc
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

Record = dict[str, Any]


class SharedRecords(torch.utils.data.Dataset):
    """A read-only list that data workers share, whether they are forked or spawned.

    Python objects are copied by the first look at them, and a NumPy buffer by spawning. A tensor
    goes to a worker as shared memory.
    """

    def __init__(self, records: Iterable[Record]) -> None:
        data, ends = bytearray(b"\0"), [1]
        for record in records:
            data += pickle.dumps(record, pickle.HIGHEST_PROTOCOL)
            ends.append(len(data))
        self._data = torch.from_numpy(np.frombuffer(data, dtype=np.uint8))
        self._ends = torch.tensor(ends)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> Record:
        start, end = self._ends[index : index + 2].tolist()
        return pickle.loads(self._data[start:end].numpy().data)

    def __iter__(self) -> Iterator[Record]:
        return (self[index] for index in range(len(self)))


@contextmanager
def bulk_loading() -> Iterator[None]:
    """Pause the garbage collector, which would walk millions of new objects again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
