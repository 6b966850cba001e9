"""The `DatasetEvaluator` that prints the paper's Table 1 and writes the object table."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Instances

from cornercase.store import provenance
from cornercase.method.categories import MIN_IOU, TP_IOU
from cornercase.sources.classes import aligned_to
from cornercase.io.labels import Labels
from cornercase.io.records import Record
from cornercase.errors import require
from cornercase.io.files import PathLike
from cornercase.io.hashes import image_hash
from cornercase.store.table import write_pieces
from cornercase.method.average_precision import match_image
from cornercase.method.matching import Matcher, Matching
from .parts import Part, conclude, drain_all
from cornercase.inference.rows import image_row, missed_rows, object_rows
from cornercase.analysis.summary import write_precisions
from cornercase.analysis.tally import Tally

logger = logging.getLogger(f"detectron2.{__name__}")

# In the order in which they are written.
_TABLES = ("images", "missed", "objects")


class CornerCaseEvaluator(DatasetEvaluator):
    """Writes a row for each prediction, with its category where there is ground truth."""

    def __init__(
        self,
        dataset: str | Labels,
        output_dir: PathLike | None = None,
        *,
        iou_type: str = "box",
        tp_iou: float = TP_IOU,
        min_iou: float = MIN_IOU,
        distributed: bool = True,
    ) -> None:
        """
        Args:
            dataset: a registered data set, with or without labels.
            output_dir: gets objects.parquet, images.parquet and, with labels, missed.parquet.
            iou_type: "box" or "mask", the overlap that decides the category.
            tp_iou: above this overlap an object is well located.
            min_iou: below this overlap a detection is no match.
            distributed: join the rows of all ranks.
        """
        self._judge = Matcher(iou_type, tp_iou, min_iou)
        self._labels = Labels(dataset) if isinstance(dataset, str) else dataset
        require(
            iou_type == "box" or self._labels.has_masks or not self._labels.labelled,
            f"{self._labels.source} has no masks, which matching by mask IoU needs.",
        )
        self._labels.require_exhaustive()
        self._positions = self._labels.positions
        self._folder = None if output_dir is None else Path(output_dir)
        self._distributed = distributed
        self.reset()

    def reset(self) -> None:
        self._tally = Tally()
        self._parts = {name: Part(self._folder or Path()) for name in _TABLES}
        self._made_by: provenance.Provenance | None = None
        self._is_calibrated = True

    def process(self, inputs: Sequence[dict[str, Any]], outputs: Sequence[dict[str, Any]]) -> None:
        for image, output in zip(inputs, outputs, strict=True):
            instances = output.get("clusters", output["instances"]).to("cpu")
            self._labels = aligned_to(output, self._labels)
            position, trained_on = self._positions[image["image_id"]], output.get("trained_on")
            record, file_name = self._labels.records[position], self._labels.file_names[position]
            record.pop("drive", None)
            if self._labels.drives:
                record["drive"] = self._labels.drives[position]
            record["image_hash"] = image_hash(file_name)
            record["in_training"] = trained_on and trained_on.holds(file_name, record["image_hash"])
            tables, decision = self._rows(record, instances), output.get("decision")
            if decision is not None:
                tables["objects"] = decision.marked(tables["objects"])
                self._is_calibrated = decision.is_calibrated
            self._made_by = self._complete(output.get("provenance", {}))
            self._tally.add(tables, decision and decision.images)
            if self._folder is not None:
                for name, table in tables.items():
                    self._parts[name].append(table)

    def _rows(self, record: Record, instances: Instances) -> dict[str, pa.Table]:
        names = self._class_names(instances)
        tables, matching = {"images": image_row(record, instances)}, None
        if self._labels.labelled:
            matching = self._judge_image(record, instances)
            tables["missed"] = missed_rows(record, names, matching)
        return {**tables, "objects": object_rows(record, instances, names, matching)}

    def _class_names(self, instances: Instances) -> list[str]:
        count = max(instances.pred_classes.tolist(), default=-1) + 1
        names = self._labels.class_names or [str(index) for index in range(count)]
        require(count <= len(names), f"{self._labels.source} has no class {count - 1}.")
        return names

    def _judge_image(self, record: Record, instances: Instances) -> Matching:
        found, matching = self._judge.image(self._labels, record, instances)
        truth = matching.truth
        if not matching.overlaps:
            return matching
        kinds = ["bbox"] if found.masks is None else ["bbox", "segm"]
        self._tally.matches.append({x: match_image(found, truth, x, only_ap50=True) for x in kinds})
        return matching

    def _complete(self, made_by: provenance.Provenance) -> provenance.Provenance:
        """The model's provenance with what only the data set and this evaluator know."""
        own = self._judge.provenance() if self._labels.labelled else {}
        if self._labels.class_names is not None:
            own[provenance.CLASS_NAMES] = list(self._labels.class_names)
        complete = {**made_by, **own} if made_by else {}
        provenance.require_match(made_by, complete, provenance.FORCE_KEY)
        return complete

    def evaluate(self) -> dict[str, dict[str, float]]:
        for part in self._parts.values():
            part.flush()
        return conclude((self._tally, self._parts, self._made_by), self._join, self._distributed)

    def _join(self, ranks: list[Any]) -> dict[str, dict[str, float]]:
        # A rank that had no images has nothing to add.
        ranks = [rank for rank in ranks if rank[2] is not None]
        if not ranks:
            return {}
        tallies, parts, origins = zip(*ranks, strict=True)
        require(
            all(origin == origins[0] for origin in origins),
            "The ranks ran different weights or settings, so their rows can't share a table. "
            "With plain batch norm, evaluate a saved checkpoint or use cornercase_d2's Trainer.",
        )
        tally = sum(tallies, Tally())
        if not self._labels.order_is_certain:
            tally.pairs.require_order(self._labels.source, self._labels.order_cure)
        results = tally.report(self._labels.name, self._is_calibrated)
        if self._folder is not None:
            for name in _TABLES:
                path = self._folder / f"{name}.parquet"
                if name == "missed" and not self._labels.labelled:
                    # One from an earlier run would pass for this run's.
                    path.unlink(missing_ok=True)
                else:
                    write_pieces(path, drain_all([own[name] for own in parts]), origins[0])
            write_precisions(path, results.get("corner_cases", {}))
            logger.info("Wrote %d objects to %s", tally.rows["objects"], path)
        return results
