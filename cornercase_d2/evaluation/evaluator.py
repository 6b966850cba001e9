"""The `DatasetEvaluator` that prints the paper's Table 1 and writes the object table."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Instances
from detectron2.utils import comm

from .. import provenance
from ..boxes import as_array
from ..categories import MIN_IOU, TP_IOU
from ..data.labels import GroundTruth, Labels
from ..decision import Scores
from ..errors import require
from ..files import PathLike
from ..table import category_indices, write_table
from .average_precision import average_precision
from .judging import Judge
from .rows import image_row, missed_rows, object_rows
from .summary import count_categories, format_counts

# Under Detectron2's name, so that a script which calls its `setup_logger()` shows the tables.
logger = logging.getLogger(f"detectron2.{__name__}")


@dataclass(frozen=True)
class _ImageResult:
    position: int  # in the data set
    provenance: provenance.Provenance
    tables: dict[str, pa.Table]  # by the name of their file
    # With ground truth, what `average_precision` needs, for "box" and "mask".
    ranking: Mapping[str, tuple[np.ndarray, ...]]


class CornerCaseEvaluator(DatasetEvaluator):
    """Assigns each prediction of a sampling model to a category, where there is ground truth."""

    def __init__(
        self,
        dataset_name: str,
        output_dir: PathLike | None = None,
        *,
        iou_type: str = "box",
        tp_iou: float = TP_IOU,
        min_iou: float = MIN_IOU,
        distributed: bool = True,
    ) -> None:
        """
        Args:
            dataset_name: a registered data set, with or without labels.
            output_dir: gets objects.parquet, images.parquet and, with labels, missed.parquet.
            iou_type: "box" or "mask", the overlap that decides the category.
            tp_iou: above this overlap an object is well located.
            min_iou: below this overlap a detection is no match.
            distributed: collect the rows of all ranks.
        """
        self._judge = Judge(iou_type, tp_iou, min_iou)
        self._labels = Labels(dataset_name)
        require(
            iou_type == "box" or self._labels.has_masks or not self._labels.labelled,
            f"CORNER_CASE.IOU_TYPE mask needs a mask for every object of {dataset_name!r}.",
        )
        ids = [record.get("image_id") for record in self._labels.records]
        self._positions = {image_id: position for position, image_id in enumerate(ids)}
        require(
            len(self._positions) == len(ids) and None not in self._positions,
            f"Each image of {dataset_name!r} needs an image_id of its own.",
        )
        self._output_dir = output_dir
        self._distributed = distributed
        self.reset()

    def reset(self) -> None:
        self._results: list[_ImageResult] = []

    def process(self, inputs: Sequence[dict[str, Any]], outputs: Sequence[dict[str, Any]]) -> None:
        for image, output in zip(inputs, outputs, strict=True):
            instances = output["instances"].to("cpu")
            require(
                instances.has("criteria"),
                "These predictions have no criteria. "
                "Set MODEL.META_ARCHITECTURE to MCDropoutRCNN or NMSOffRCNN.",
            )
            position = self._positions[image["image_id"]]
            self._results.append(self._judge_image(position, instances, output.get("provenance")))

    def _judge_image(
        self, position: int, instances: Instances, made_by: provenance.Provenance | None
    ) -> _ImageResult:
        record, num_classes = self._labels.records[position], instances.class_probs.shape[1] - 1
        self._labels.require_classes(num_classes)
        names = self._labels.class_names or [str(index) for index in range(num_classes)]
        tables, ranking, judgement = {"images": image_row(record, instances)}, {}, None
        if self._labels.labelled and "annotations" in record:
            truth = GroundTruth.of(record)
            judgement = self._judge(instances, truth, record.get("file_name", ""))
            tables["missed"] = missed_rows(record, names, judgement)
            scores, classes = as_array(instances.scores), as_array(instances.pred_classes, np.int64)
            ranking = {
                kind: (outcomes, scores, classes, truth.classes[~truth.crowd])
                for kind, outcomes in judgement.outcomes.items()
                if kind == "box" or self._labels.has_masks
            }
        tables["objects"] = object_rows(record, instances, names, judgement)
        return _ImageResult(position, self._complete(made_by or {}), tables, ranking)

    def _complete(self, made_by: provenance.Provenance) -> provenance.Provenance:
        """The model's provenance with what only the data set and this evaluator know."""
        own = self._judge.provenance() if self._labels.labelled else {}
        if self._labels.class_names is not None:
            own[provenance.CLASS_NAMES] = list(self._labels.class_names)
        complete = {**made_by, **own} if made_by else {}
        provenance.require_match(made_by, complete, provenance.FORCE_KEY)
        return complete

    def evaluate(self) -> dict[str, dict[str, float]]:
        results = self._results
        if self._distributed:
            results = [one for rank in comm.gather(results, dst=0) for one in rank]
        if not results:
            return {}
        results = sorted(results, key=lambda result: result.position)
        tables = {
            name: pa.concat_tables(parts, promote_options="default").combine_chunks()
            for name in ("images", "missed", "objects")
            if (parts := [result.tables[name] for result in results if name in result.tables])
        }
        if self._output_dir is not None:
            _write(Path(self._output_dir), tables, results[0].provenance)
        figures = {}
        if "missed" in tables:
            figures["corner_cases"] = self._report_categories(tables, results)
        if "predicted" in tables["objects"].column_names:
            figures["decision"] = self._report_verdicts(tables["objects"])
        return figures

    def _report_categories(
        self, tables: dict[str, pa.Table], results: list[_ImageResult]
    ) -> dict[str, float]:
        figures = count_categories(category_indices(tables["objects"]))
        figures["fn"] = len(tables["missed"])
        for kind in ("box", "mask"):
            if parts := [result.ranking[kind] for result in results if kind in result.ranking]:
                arrays = map(np.concatenate, zip(*parts, strict=True))
                figures[f"{kind}_AP50"] = average_precision(*arrays)
        logger.info("Corner cases in %s:\n%s", self._labels.name, format_counts(figures))
        return figures

    def _report_verdicts(self, objects: pa.Table) -> dict[str, float]:
        truth, verdicts = category_indices(objects), category_indices(objects, "predicted")
        figures = count_categories(verdicts)
        logger.info("Verdicts in %s:\n%s", self._labels.name, format_counts(figures))
        if (truth >= 0).any():
            scores = Scores.of(truth, verdicts)
            logger.info("Verdicts against the ground truth: %s", scores)
            figures |= {"weighted_F1": scores.weighted_f1, "macro_F1": scores.macro_f1}
        return figures


def _write(folder: Path, tables: dict[str, pa.Table], made_by: provenance.Provenance) -> None:
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", table, made_by)
    if "missed" not in tables:
        # One from an earlier run would pass for this run's.
        (folder / "missed.parquet").unlink(missing_ok=True)
    logger.info("Wrote %d objects to %s", len(tables["objects"]), folder / "objects.parquet")
