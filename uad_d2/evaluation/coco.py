"""COCO evaluation whose results file keeps the uncertainty."""

from collections.abc import Sequence
from typing import Any

from detectron2.evaluation import COCOEvaluator
from detectron2.structures import Instances


def add_uncertainty(results: list[dict[str, Any]], instances: Instances) -> None:
    """Give each of an image's COCO results its `certainty` and `box_std`, if it has them."""
    for name in filter(instances.has, ("certainty", "box_std")):
        for result, values in zip(results, instances.get(name).tolist(), strict=True):
            result[name] = values


class CertaintyCOCOEvaluator(COCOEvaluator):
    """`COCOEvaluator`, with `certainty` and `box_std` in each record of its results file."""

    def process(self, inputs: Sequence[dict[str, Any]], outputs: Sequence[dict[str, Any]]) -> None:
        for image, output in zip(inputs, outputs, strict=True):
            super().process([image], [output])
            add_uncertainty(self._predictions[-1]["instances"], output["instances"])
