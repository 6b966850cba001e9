"""Any detector's COCO results files as a source."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import InputError, require
from ..io.coco import each_entry, id_text, look_up, read_box, read_categories
from ..io.files import PathLike, read_json
from ..io.hashes import digest_of, image_hash
from ..io.image_checks import size_problem
from ..io.labels import Labels
from ..io.masks import clean_mask, fits_masks, to_rle
from ..io.records import Record, bulk_loading
from ..method.boxes import from_xywh
from ..method.joining_samples import join_samples
from ..method.samples import Samples
from ..store.provenance import REPETITIONS
from .classes import ModelClasses
from .models import Model
from .protocol import Description, ImageInput, Source


def load_results(model: Model, labels: Labels | None) -> Source:
    if labels is None:
        raise InputError(
            "--results know their images by id. Give the COCO file that has those ids as INPUT, "
            "with --images DIR."
        )
    return ResultsSource(
        [model.path(path) for path in model.results],
        labels,
        min_score=model.min_score,
        classes=model.path(model.classes),
        bit_depth=model.bit_depth,
    )


class _Detection(NamedTuple):
    box: list[float]  # XYWH
    score: float
    label: int
    mask: Any


class ResultsSource(Source):
    """One file is one pass, and several files are as many repetitions."""

    needs_pixels = False

    def __init__(
        self,
        paths: Sequence[PathLike],
        labels: Labels,
        *,
        min_score: float | None = None,
        classes: PathLike = "",
        bit_depth: int = 0,
    ) -> None:
        """
        Args:
            labels: the images that the results refer to. They need no annotations.
            min_score: None keeps all, as pycocotools does.
            classes: a COCO file whose categories the results use, if not those of `labels`.
        """
        require(min_score is None or math.isfinite(min_score), "--min-score must be a number.")
        categories = _categories_in(classes) if classes else _categories_of(labels)
        names = list(categories.values())
        self._num_classes, self._min_score = len(names), min_score
        self._is_one_pass = len(paths) == 1
        self._classes = {str(id_): index for index, id_ in enumerate(categories)}
        with bulk_loading():
            self._images = {id_text(x["image_id"]): _without_labels(x) for x in labels.records}
            self._with_masks: dict[bool, PathLike] = {}
            self._files = [self._read(path) for path in paths]
        require(
            len(self._with_masks) < 2,
            f"{self._with_masks.get(True)} has masks, and {self._with_masks.get(False)} has none. "
            "Give results of one kind.",
        )
        self._has_masks = True in self._with_masks
        self.description = Description(
            # Names that are only the labels' own leave the check of the class order on.
            names if classes else ModelClasses(len(names), of_training=lambda _: names),
            settings={
                "source": "results",
                REPETITIONS: len(paths),
                "min_score": min_score,
                "masks": self._has_masks,
            },
            inputs={"results": [digest_of(image_hash(os.fspath(path))) for path in paths]},
            bit_depth=bit_depth,
        )

    def _read(self, path: PathLike) -> Mapping[str, list[_Detection]]:
        entries = read_json(path)
        require(isinstance(entries, list), f"{path} is not a COCO results file, which is a list.")
        by_image, has_masks = defaultdict(list), False
        for image_id, found in each_entry(path, "", entries, self._read_entry):
            has_masks |= found.mask is not None
            # Among repetitions, a score of 0 says what no detection says, and names no class.
            counts = self._is_one_pass or found.score > 0
            if counts and (self._min_score is None or found.score >= self._min_score):
                by_image[image_id].append(found)
        if entries:
            self._with_masks[has_masks] = path
        return by_image

    def _read_entry(self, entry: Record) -> tuple[str, _Detection]:
        image = look_up(self._images, entry, "image_id", "images")
        label = look_up(self._classes, entry, "category_id", "categories")
        size = (image["height"], image["width"])
        mask = clean_mask(entry.get("segmentation"), size)
        # pycocotools does not clip detections, and its figures must hold here.
        box, score = read_box(entry, mask, size), float(entry["score"])
        require(abs(score) < 1e30, "its score is not finite. Correct or remove it")
        require(
            self._is_one_pass or 0 <= score <= 1,
            f"its score is {score:g}. Several files are averaged, so scale their scores to 0 to 1",
        )
        return id_text(entry["image_id"]), _Detection(box, score, label, mask)

    def prepare(self, image: ImageInput) -> ImageInput:
        if problem := size_problem(self._images[id_text(image.image_id)], image.size):
            raise InputError(problem)
        require(
            not self._has_masks or fits_masks(image.size), f"{image.name} is too large for masks."
        )
        return image

    def sample(self, batch: Sequence[ImageInput]) -> list[Samples]:
        return [join_samples([self._pass(file, image) for file in self._files]) for image in batch]

    def _pass(self, file: Mapping[str, list[_Detection]], image: ImageInput) -> Samples:
        found, size = file.get(id_text(image.image_id), []), image.size
        empty = {"size": size, "counts": [math.prod(size)]}
        return Samples.of_detections(
            size,
            from_xywh([one.box for one in found]),
            scores=[one.score for one in found],
            classes=[one.label for one in found],
            num_classes=self._num_classes,
            masks=[to_rle(one.mask or empty, size) for one in found] if self._has_masks else None,
        )


def _without_labels(record: Record) -> Record:
    return {key: value for key, value in record.items() if key != "annotations"}


def _categories_in(path: PathLike) -> Mapping[Any, str]:
    document = read_json(path)
    entries = document.get("categories") if isinstance(document, dict) else None
    if not entries or not isinstance(entries, list):
        raise InputError(f'{path} has no "categories" list, which --results-classes needs.')
    return read_categories(path, entries)


def _categories_of(labels: Labels) -> Mapping[Any, str]:
    names = labels.class_names or []
    require(
        names,
        f'{labels.source} has no "categories". Give a COCO file that has those of the results as '
        "--results-classes.",
    )
    return dict(zip(labels.category_ids or range(len(names)), names, strict=True))
