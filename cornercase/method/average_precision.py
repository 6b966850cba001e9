"""pycocotools' AP in two steps: each image is matched alone, and only its flags are kept."""

import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import pyarrow as pa
from pycocotools import mask as mask_util
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..io.labels import GroundTruth
from ..io.masks import box_polygon, to_rle
from .boxes import area, to_xywh
from .objects import Objects

# By class, what pycocotools keeps of one image in each range of areas.
Matches = dict[int, list[dict[str, np.ndarray]]]

_KINDS = {"box": "bbox", "mask": "segm"}
_ROW_COLUMNS = ["kind", "class", "objects", "scores", "matched", "ignored"]
_BITS = 1 << np.arange(10)[:, None]


def _evaluation(kind: str, by_size: bool) -> COCOeval:
    evaluation = COCOeval(iouType=kind)
    if not by_size:
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
    return evaluation


def match_image(found: Objects, truth: GroundTruth, kind: str, by_size: bool = True) -> Matches:
    """`kind` is "bbox" or "segm"."""
    labelled = {"bbox": to_xywh(truth.boxes).tolist(), "category_id": truth.classes.tolist()}
    labelled |= {"area": truth.areas, "iscrowd": truth.crowd.tolist()}
    detected = {"bbox": to_xywh(found.boxes).tolist(), "category_id": found.classes.tolist()}
    detected |= {"area": area(found.boxes).tolist(), "score": found.scores.tolist()}
    if kind == "segm":
        assert found.rles is not None
        detected |= {"segmentation": found.rles, "area": list(map(mask_util.area, found.rles))}
        # An object without a mask can be neither hit nor missed, so its box is an ignored region.
        labelled["iscrowd"] = [
            x or mask is None for x, mask in zip(truth.crowd, truth.masks, strict=True)
        ]
        labelled["segmentation"] = [
            mask or to_rle(box_polygon(*box), found.image_size)
            for mask, box in zip(truth.masks, truth.boxes.tolist(), strict=True)
        ]
    evaluation, classes = _evaluation(kind, by_size), np.union1d(found.classes, truth.classes)
    evaluation.params.imgIds, evaluation.params.catIds = [0], classes.tolist()
    with redirect_stdout(io.StringIO()):
        evaluation.cocoGt, evaluation.cocoDt = (
            _coco(x, found.image_size) for x in (labelled, detected)
        )
        evaluation.evaluate()
    matches: Matches = defaultdict(list)
    for one in filter(None, evaluation.evalImgs):
        flags = {
            key: np.asarray(one[key], dtype=bool) for key in ("dtMatches", "dtIgnore", "gtIgnore")
        }
        matches[int(one["category_id"])].append({**flags, "dtScores": np.array(one["dtScores"])})
    return dict(matches)


def match_rows(found: Objects, truth: GroundTruth, kinds: Sequence[str]) -> dict[str, list[Any]]:
    """`match_image` for "box" or "mask", as columns with a bit for each threshold."""
    columns: dict[str, list[Any]] = {name: [] for name in _ROW_COLUMNS}
    for kind in kinds:
        for label, [one] in match_image(found, truth, _KINDS[kind], by_size=False).items():
            flags = ((_BITS * one[key]).sum(0).tolist() for key in ("dtMatches", "dtIgnore"))
            row = (kind, label, int(np.sum(~one["gtIgnore"])), one["dtScores"].tolist(), *flags)
            for column, value in zip(columns.values(), row, strict=True):
                column.append(value)
    return columns


def precisions_of(rows: pa.Table) -> dict[str, float]:
    """AP and AP50 in percent, from all images' `match_rows`."""
    images = defaultdict(list)
    # pycocotools breaks ties of scores by the image's id.
    columns = rows.sort_by("image_id").select(_ROW_COLUMNS).to_pydict().values()
    for kind, label, objects, scores, *flags in zip(*columns, strict=True):
        matched, ignored = (np.array(x, np.int64) & _BITS > 0 for x in flags)
        own = {"dtScores": np.array(scores), "dtMatches": matched, "dtIgnore": ignored}
        images[kind].append({label: [{**own, "gtIgnore": np.zeros(objects, bool)}]})
    figures = {}
    for kind in sorted({"box", *images}):
        evaluation = accumulate(images[kind], _KINDS[kind], by_size=False)
        figures[f"{kind}_AP"] = mean_precision(evaluation)
        figures[f"{kind}_AP50"] = mean_precision(evaluation, thresholds=slice(1))
    return figures


def _coco(columns: dict[str, Any], image_size: tuple[int, int]) -> COCO:
    rows = enumerate(zip(*columns.values(), strict=True), start=1)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": 0, "height": image_size[0], "width": image_size[1]}],
        "annotations": [dict(zip(columns, row, strict=True), id=n, image_id=0) for n, row in rows],
    }
    coco.createIndex()
    return coco


def accumulate(images: Iterable[Matches], kind: str, by_size: bool = True) -> COCOeval:
    """The evaluation of all images, ready to summarize. Its classes are `params.catIds`."""
    by_class: dict[int, list[list[dict[str, np.ndarray]]]] = defaultdict(list)
    for matches in images:
        for label, ranges in matches.items():
            by_class[label].append(ranges)
    evaluation = _evaluation(kind, by_size)
    params = evaluation._paramsEval = evaluation.params
    params.catIds = sorted(by_class) or [0]
    params.imgIds = list(range(max(map(len, by_class.values()), default=1)))
    evaluation.evalImgs = [
        by_class[label][image][size] if image < len(by_class[label]) else None
        for label in params.catIds
        for size in range(len(params.areaRng))
        for image in params.imgIds
    ]
    with redirect_stdout(io.StringIO()):
        evaluation.accumulate()
    return evaluation


def mean_precision(
    evaluation: COCOeval, label: int | None = None, thresholds: slice = slice(None)
) -> float:
    """AP in percent over the evaluation's thresholds, of one class or all; NaN without objects."""
    values = evaluation.eval["precision"][thresholds, :, :, 0, -1]
    if label is not None:
        values = values[:, :, np.equal(evaluation.params.catIds, label)]
    return 100 * float(values[values > -1].mean()) if (values > -1).any() else float("nan")
