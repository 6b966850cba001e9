"""COCO's box and mask AP, and its results file, without gathering predictions on one rank."""

import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Instances
from detectron2.utils.logger import create_small_table

from cornercase.errors import require
from cornercase.inference.distributed import on_gathered
from cornercase.io.files import PathLike, replacing, scratch_path
from cornercase.io.labels import GroundTruth, Labels
from cornercase.method.average_precision import Matches, accumulate, match_image, mean_precision
from cornercase.method.boxes import to_xywh
from cornercase.method.class_order import ClassPairs
from cornercase.method.objects import Objects
from cornercase.method.overlaps import box_overlaps
from uad_d2.evaluation import add_uncertainty

from ..data.catalog import labels_of
from ..instances import aligned_to, objects_of

logger = logging.getLogger(f"detectron2.{__name__}")

_FIGURES = ("AP", "AP50", "AP75", "APs", "APm", "APl")


class StreamingCOCOEvaluator(DatasetEvaluator):
    """Gives `COCOEvaluator`'s figures for any registered data set, from its records.

    It needs no COCO file, and takes ground truth in which some or all objects have no mask.
    """

    def __init__(
        self, dataset: str | Labels, output_dir: PathLike | None = None, *, distributed: bool = True
    ) -> None:
        self._labels = labels_of(dataset) if isinstance(dataset, str) else dataset
        self._labels.require_exhaustive()
        self._folder = None if output_dir is None else Path(output_dir)
        self._distributed = distributed
        self.reset()

    def reset(self) -> None:
        self._matches: dict[str, list[Matches]] = {"bbox": [], "segm": []}
        self._pairs = ClassPairs()
        self._part: Path | None = None

    def process(self, inputs: Sequence[dict[str, Any]], outputs: Sequence[dict[str, Any]]) -> None:
        for image, output in zip(inputs, outputs, strict=True):
            self._labels = aligned_to(output, self._labels)
            instances = output["instances"].to("cpu")
            found = objects_of(instances, own_scores=False)
            record = self._labels.records[self._labels.positions[image["image_id"]]]
            if (truth := self._labels.truth(record, found.image_size)) is not None:
                self._matches["bbox"].append(match_image(found, truth, "bbox"))
                self._count_pairs(found, truth)
                if found.rles is not None and self._labels.has_masks:
                    self._matches["segm"].append(match_image(found, truth, "segm"))
            if self._folder and (results := self._results(image["image_id"], found, instances)):
                self._part = self._part or scratch_path(self._folder.resolve())
                self._folder.mkdir(parents=True, exist_ok=True)
                with self._part.open("a", encoding="utf-8") as file:
                    file.writelines(f",\n{json.dumps(result)}" for result in results)

    def _count_pairs(self, found: Objects, truth: GroundTruth) -> None:
        """Each object with the class of the best detection that lies well on it."""
        names = self._labels.class_names
        if names and len(found.boxes) and not self._labels.order_is_certain:
            best = np.argsort(-found.scores, kind="stable")[:100]
            located = (box_overlaps(found.boxes[best], truth) > 0.5) & ~truth.crowd
            pairs = np.stack([found.classes[best[located.argmax(0)]], truth.classes], 1)
            pairs = pairs[located.any(0) & (pairs[:, 0] < len(names))]
            self._pairs.counts.update((names[a], names[b]) for a, b in pairs.tolist())

    def _results(self, image_id: Any, found: Objects, instances: Instances) -> list[dict[str, Any]]:
        ids = self._labels.category_ids
        columns = found.classes.tolist(), to_xywh(found.boxes).tolist(), found.scores.tolist()
        results = [
            {
                "image_id": image_id,
                "category_id": ids[label] if ids else label,
                "bbox": box,
                "score": score,
            }
            for label, box, score in zip(*columns, strict=True)
        ]
        for result, mask in zip(results, found.rles or (), strict=False):
            result["segmentation"] = mask
        add_uncertainty(results, instances)
        # A class that the data set lacks has no id.
        return [result for result in results if result["category_id"] is not None]

    def evaluate(self) -> dict[str, dict[str, float]]:
        return on_gathered((self._part, self._matches, self._pairs), self._join, self._distributed)

    def _join(self, ranks: list[Any]) -> dict[str, dict[str, float]]:
        parts, matches, pairs = zip(*ranks, strict=True)
        try:
            sum(pairs, ClassPairs()).require_order(self._labels.source, self._labels.order_cure)
            if self._folder is not None:
                _write_results(self._folder / "coco_instances_results.json", parts)
        finally:
            for part in filter(None, parts):
                part.unlink(missing_ok=True)
        images = {kind: [x for own in matches for x in own[kind]] for kind in self._matches}
        return {kind: self._figures(found, kind) for kind, found in images.items() if found}

    def _figures(self, images: list[Matches], kind: str) -> dict[str, float]:
        evaluation = accumulate(images, kind)
        evaluation.summarize()
        values = [100 * float(x) if x >= 0 else float("nan") for x in evaluation.stats]
        figures = dict(zip(_FIGURES, values, strict=False))
        logger.info("Evaluation results for %s:\n%s", kind, create_small_table(figures))
        names = self._labels.class_names or []
        by_class = {f"AP-{name}": mean_precision(evaluation, n) for n, name in enumerate(names)}
        logger.info("By class: %s", ", ".join(f"{name} {x:.1f}" for name, x in by_class.items()))
        return {**figures, **by_class}


def _write_results(path: Path, parts: Sequence[Path | None]) -> None:
    """Join the ranks' hidden files, in which each result follows a comma."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(b"[")
        for index, part in enumerate(filter(None, parts)):
            require(part.exists(), f"All ranks must see {part.parent}; use a shared disk.")
            with part.open("rb") as own:
                own.seek(index == 0)
                shutil.copyfileobj(own, file)
        file.write(b"]\n")
