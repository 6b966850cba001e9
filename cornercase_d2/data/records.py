"""A list of records that data workers share."""

from collections.abc import Iterable

import numpy as np
import torch

from cornercase.io.records import PackedRecords, Record


class SharedRecords(PackedRecords, torch.utils.data.Dataset):
    """Spawning copies a NumPy buffer, whereas a tensor goes to a worker as shared memory."""

    def __init__(self, records: Iterable[Record]) -> None:
        super().__init__(records)
        self._data, self._ends = (torch.from_numpy(np.asarray(x)) for x in (self._data, self._ends))
