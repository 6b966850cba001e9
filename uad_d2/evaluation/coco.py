"""COCO evaluation whose results file keeps the uncertainty."""

from collections.abc import Sequence
from typing import Any

from detectron2.evaluation import COCOEvaluator


class CertaintyCOCOEvaluator(COCOEvaluator):
    """`COCOEvaluator`, with `certainty` and `box_std` in each record of its results file."""

    def process(self, inputs: Sequence[dict[str, Any]], outputs: Sequence[dict[str, Any]]) -> None:
        for image, output in zip(inputs, outputs, strict=True):
            super().process([image], [output])
            fields, records = output["instances"].get_fields(), self._predictions[-1]["instances"]
            for name in ("certainty", "box_std"):
                if name in fields:
                    for record, values in zip(records, fields[name].tolist(), strict=True):
                        record[name] = values
