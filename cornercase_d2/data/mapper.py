"""Map records to model inputs through our reader, with masks that are missing or mixed."""

import copy
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import DatasetMapper, detection_utils
from detectron2.data.transforms import AugInput
from detectron2.structures import BoxMode, Instances
from PIL import Image
from torch import Tensor, nn

from cornercase.errors import InputError
from cornercase.io.image_checks import size_problem
from cornercase.io.masks import box_polygon, checked_mask
from cornercase.io.reader import read_image
from cornercase.io.records import Record

from ..config import with_defaults


class MixedMaskMapper(DatasetMapper):
    """`DatasetMapper` for polygons beside RLE, objects without a mask, and amodal boxes.

    An object without a mask gets its box for one, and `gt_has_mask` False. Call
    `skip_missing_masks` on the model, or it learns those boxes as masks.
    """

    @configurable
    def __init__(self, is_train: bool, *, bit_depth: int = 0, **kwargs: Any) -> None:
        """`bit_depth` is `INPUT.BIT_DEPTH`; `kwargs` are those of `DatasetMapper`."""
        super().__init__(is_train, **kwargs)
        self.bit_depth = bit_depth

    @classmethod
    def from_config(cls, cfg: CfgNode, is_train: bool = True) -> dict[str, Any]:
        own = {"bit_depth": with_defaults(cfg).INPUT.BIT_DEPTH}
        return {**super().from_config(cfg, is_train), **own}

    def __call__(self, record: Record) -> Record:
        """As the stock method, which has no way to be given another reader."""
        record = copy.deepcopy(record)
        picture = read_image(record["file_name"], self.bit_depth)
        if problem := size_problem(record, (picture.height, picture.width)):
            raise InputError(problem)
        stuff = record.pop("sem_seg_file_name", None)
        stuff = stuff and detection_utils.read_image(stuff, "L")[:, :, 0]
        inputs, transforms = prepare(self, picture, stuff)
        record |= inputs
        size = tuple(inputs["image"].shape[1:])
        if (count := self.proposal_topk) is not None:
            detection_utils.transform_proposals(record, size, transforms, proposal_topk=count)
        if self.is_train and "annotations" in record:
            self._transform_annotations(record, transforms, size)
        record.pop("annotations", None)
        return record

    def _transform_annotations(self, record: Record, transforms: Any, size: Any) -> None:
        objects = [obj for obj in record.pop("annotations") if not obj.get("iscrowd")]
        for obj in objects if self.use_instance_mask else ():
            own_size = (record["height"], record["width"])
            obj["segmentation"] = checked_mask(obj.get("segmentation"), record, own_size)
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


def prepare(mapper: Any, picture: Image.Image, stuff: Any = None) -> tuple[Record, Any]:
    """A model's input by any mapper's format and augmentations, and the transforms that ran."""
    pixels = detection_utils.convert_PIL_to_numpy(picture, mapper.image_format)
    data = AugInput(pixels, sem_seg=stuff)
    try:
        transforms = mapper.augmentations(data)
    except ValueError as error:
        raise InputError(f"Can't resize a {picture.width}x{picture.height} image.") from error
    inputs: Record = {"height": picture.height, "width": picture.width}
    inputs["image"] = torch.from_numpy(np.ascontiguousarray(data.image.transpose(2, 0, 1)))
    if stuff is not None:
        inputs["sem_seg"] = torch.from_numpy(data.sem_seg.astype(np.int64))
    return inputs, transforms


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
