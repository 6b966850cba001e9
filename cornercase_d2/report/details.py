"""What a table does not keep of an object, made again by the model: masks and densities.

Shape letters:
    M: a cluster's masks    h, w: the size of its crop
"""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from PIL import Image

from ..boxes import as_array, iou
from ..criteria import Groups, measure_masks
from ..criteria.densities import iou_densities
from ..criteria.masks import mask_ious
from ..mining.detector import Detector
from ..mining.recall import find_again
from ..modeling import ClusterPostprocessor
from ..pasting import paste_bands, window_around
from .rendering import data_url

Details = dict[str, Any]
_MASK_SIDE = 96


def make_details(
    detector: Detector, image: Image.Image, objects: pa.Table, crops: np.ndarray
) -> list[Details]:
    """For each row of one image, whose crop is an XYXY box. Empty for one that is not found."""
    samples, step = detector.model.sample(detector.prepare(image)), detector.model.postprocessor
    step = step if isinstance(step, ClusterPostprocessor) else ClusterPostprocessor()
    clusters = step.clusters(samples)[0]
    if not clusters:
        return [{} for _ in crops]
    draws = [samples.draws(members) for members in clusters]
    boxes, probs = (np.stack([one[n].mean(0) for one in draws]) for n in (0, 1))
    if samples.predict_masks is not None:
        chosen, all_masks = step.masks(samples, clusters)
        masks = all_masks.float().cpu().split([len(members) for members in chosen])

    results = []
    for index, crop in zip(find_again(objects, boxes, probs).tolist(), crops, strict=True):
        details: Details = {}
        if index >= 0:
            details["box_density"] = _density(iou(draws[index][0], boxes[index]))
        if index >= 0 and samples.predict_masks is not None:
            own = samples.boxes[chosen[index]]
            window = window_around(own, samples.image_size)
            measures = measure_masks(paste_bands(masks[index], torch.from_numpy(own), window))
            table = as_array(measures.table)
            details["mask_density"] = _density(mask_ious(table[:-1], table[-1]))
            details |= _mask_pictures(masks[index], own, crop)
        results.append(details)
    return results


def _density(ious: np.ndarray) -> list[int]:
    """In thousandths."""
    return (1000 * iou_densities(ious, Groups([len(ious)]))[0]).round().astype(int).tolist()


def _mask_pictures(masks: torch.Tensor, boxes: np.ndarray, crop: np.ndarray) -> Details:
    scale = _MASK_SIDE / max(crop[2:] - crop[:2])
    width, height = np.maximum(((crop[2:] - crop[:2]) * scale).round().astype(int), 1).tolist()
    placed = torch.from_numpy((boxes - np.tile(crop[:2], 2)) * scale).float()
    bands = paste_bands(masks, placed, (slice(0, height), slice(0, width)))
    mean = torch.cat([band.mean(0) for band in bands]).numpy()
    # The deviation of zeros and ones is at most a half.
    planes = {"mask_mean": mean, "mask_spread": 2 * np.sqrt(mean * (1 - mean))}
    return {
        name: data_url(Image.fromarray((255 * plane).astype(np.uint8)), "png")
        for name, plane in planes.items()
    }
