"""Give the rows of a table of format 1 their masks and IoUs, which it did not store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
from PIL import Image

from ..errors import user_errors
from ..method.assignment import best_pairs
from ..method.boxes import as_array, iou
from ..sources.protocol import ImageInput, Source
from ..store.run import Run
from ..store.schema import OBJECTS, table_of
from ..store.table import boxes_of, class_probabilities, with_columns
from .reloading import load_again, model_of
from .rows import sample_columns

# The boxes are the same but for rounding, which on another device can change a cluster's members.
_SAME_IOU = 0.8


class EarlierMasks:
    """Runs the model again on an image whose rows lack them. It is loaded when first needed."""

    def __init__(self, load: Callable[[], Source] | None = None) -> None:
        self._load, self._lacking = load, 0
        self._reason = "`cornercase report` adds them, given the model."

    @classmethod
    def of_run(cls, run: Run, opts: Sequence[str] = ()) -> EarlierMasks:
        return cls(lambda: load_again(model_of(run, opts), run.provenance))

    @cached_property
    def _source(self) -> Source | None:
        try:
            return self._load() if self._load else None
        except user_errors() as error:
            self._reason = f"The model that makes them can't be loaded: {error}"
            return None

    @property
    def note(self) -> str | None:
        text = f"{self._lacking} objects are from a release that stored no masks. {self._reason}"
        return text if self._lacking else None

    def add(self, objects: pa.Table, image: Image.Image) -> pa.Table:
        """For rows of one image."""
        has_samples = len(objects) and "box_iou_mean" in objects.column_names
        has_samples = has_samples and not objects["box_iou_mean"].null_count
        if not has_samples or (
            "box_ious" in objects.column_names and objects["box_ious"][0].is_valid
        ):
            return objects
        if self._source is None:
            self._lacking += len(objects)
            return objects
        source, size = self._source, (image.height, image.width)
        found = source.summarize(
            source.sample([source.prepare(ImageInput("", None, size, image))])[0]
        )
        matches = _find_again(objects, found.boxes, as_array(found.class_probs))
        self._lacking += int(np.sum(matches < 0))
        self._reason = "On this device, the model did not find them again."
        columns = sample_columns(found)
        stored = table_of({name: OBJECTS[name] for name in columns}, len(found), columns)
        stored = stored.take(pa.array(matches, mask=matches < 0))
        return with_columns(objects, {name: stored[name] for name in columns})


def _find_again(objects: pa.Table, boxes: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """For each of one image's rows, its index among the new objects, or -1."""
    overlaps = iou(boxes_of(objects)[:, None], boxes)
    # Two objects can share a box, under two classes.
    distances = np.abs(class_probabilities(objects)[:, None] - probs).sum(2)
    gains = (overlaps >= _SAME_IOU) * (3 + overlaps - distances)
    rows, columns = best_pairs(gains)
    matches = np.full(len(objects), -1)
    matches[rows] = np.where(overlaps[rows, columns] >= _SAME_IOU, columns, -1)
    return matches
