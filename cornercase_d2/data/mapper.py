"""Train on objects whose masks are missing or come in mixed forms."""

from typing import Any

import torch
from detectron2.data import DatasetMapper, detection_utils
from detectron2.structures import BoxMode, Instances
from torch import Tensor, nn

from .masks import box_polygon
from .records import Record


class MixedMaskMapper(DatasetMapper):
    """`DatasetMapper` for polygons beside RLE, objects without a mask, and amodal boxes.

    An object without a mask gets its box for one, and `gt_has_mask` False. Call
    `skip_missing_masks` on the model, or it learns those boxes as masks.
    """

    def _transform_annotations(
        self, record: Record, transforms: Any, size: tuple[int, int]
    ) -> None:
        objects = [obj for obj in record.pop("annotations") if not obj.get("iscrowd")]
        known = [obj.get("segmentation") is not None for obj in objects]
        for obj, has_mask in zip(objects, known, strict=True):
            if not self.use_keypoint:
                obj.pop("keypoints", None)
            if not self.use_instance_mask:
                obj.pop("segmentation", None)
            elif not has_mask:
                box = BoxMode.convert(list(obj["bbox"]), obj["bbox_mode"], BoxMode.XYXY_ABS)
                obj["segmentation"] = box_polygon(*map(float, box))
        has_rle = any(isinstance(obj.get("segmentation"), dict) for obj in objects)
        for obj in objects:
            detection_utils.transform_instance_annotations(
                obj, transforms, size, keypoint_hflip_indices=self.keypoint_hflip_indices
            )
        mask_format = "bitmask" if has_rle else self.instance_mask_format
        instances = detection_utils.annotations_to_instances(objects, size, mask_format)
        if instances.has("gt_masks"):
            instances.gt_has_mask = torch.tensor(known)
            if self.recompute_boxes and not record.get("amodal"):
                instances.gt_boxes = instances.gt_masks.get_bounding_boxes()
        record["instances"] = detection_utils.filter_empty_instances(instances)


def skip_missing_masks(model: nn.Module) -> nn.Module:
    """Keep the objects that `MixedMaskMapper` marks out of an R-CNN's mask loss."""
    mask_head = getattr(getattr(model, "roi_heads", None), "mask_head", None)
    if mask_head is not None:
        mask_head.register_forward_pre_hook(_keep_known_masks)
    return model


def _keep_known_masks(head: nn.Module, inputs: tuple[Any, list[Instances]]) -> Any:
    features, images = inputs
    marked = [one.gt_has_mask for one in images if one.has("gt_has_mask")]
    if not head.training or not marked or torch.cat(marked).all():
        return None
    # An image without objects has no field, and no rows either.
    images = [one[one.gt_has_mask] if one.has("gt_has_mask") else one for one in images]
    return features[torch.cat(marked)] if isinstance(features, Tensor) else features, images
