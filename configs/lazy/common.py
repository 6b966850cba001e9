"""COCO, SGD and the 1x schedule, for the LazyConfigs beside this file."""

import torch
from detectron2.config import LazyCall as L
from detectron2.data import (
    DatasetMapper,
    build_detection_test_loader,
    build_detection_train_loader,
    get_detection_dataset_dicts,
)
from detectron2.data import transforms as T
from detectron2.modeling.backbone import BasicStem, ResNet
from detectron2.solver import WarmupParamScheduler, get_default_optimizer_params
from fvcore.common.param_scheduler import MultiStepParamScheduler

from cornercase_d2.data.mapper import MixedMaskMapper


def resnet50(out_features):
    stages = L(ResNet.make_default_stages)(depth=50, norm="FrozenBN", stride_in_1x1=True)
    return L(ResNet)(
        stem=L(BasicStem)(norm="FrozenBN"), stages=stages, out_features=out_features, freeze_at=2
    )


pixels = {"pixel_mean": [103.53, 116.28, 123.675], "pixel_std": [1.0, 1.0, 1.0]}

# As the YAML keys of these names.
datasets = {"coco_json": [], "hold_out": [], "cvat_masks": "", "class_names": [], "bit_depth": 0}

dataloader = {
    "train": L(build_detection_train_loader)(
        dataset=L(get_detection_dataset_dicts)(names="coco_2017_train"),
        mapper=L(MixedMaskMapper)(
            is_train=True,
            image_format="BGR",
            use_instance_mask=False,
            augmentations=[
                L(T.ResizeShortestEdge)(short_edge_length=800, max_size=1333),
                L(T.RandomFlip)(),
            ],
        ),
        total_batch_size=16,
        num_workers=4,
    ),
    "test": L(build_detection_test_loader)(
        dataset=L(get_detection_dataset_dicts)(names="coco_2017_val", filter_empty=False),
        mapper=L(DatasetMapper)(
            is_train=False,
            image_format="BGR",
            augmentations=[L(T.ResizeShortestEdge)(short_edge_length=800, max_size=1333)],
        ),
        num_workers=4,
    ),
}

optimizer = L(torch.optim.SGD)(
    params=L(get_default_optimizer_params)(weight_decay_norm=0.0),
    lr=0.01,
    momentum=0.9,
    weight_decay=1e-4,
)
lr_multiplier = L(WarmupParamScheduler)(
    scheduler=L(MultiStepParamScheduler)(values=[1, 0.1, 0.01], milestones=[60000, 80000, 90000]),
    warmup_factor=0.001,
    warmup_length=1000 / 90000,
)
train = {
    "output_dir": "output",
    "init_checkpoint": "detectron2://ImageNetPretrained/MSRA/R-50.pkl",
    "device": "cuda",
    "max_iter": 90000,
    "amp": {"enabled": False},
    "ddp": {"broadcast_buffers": False},
    "checkpointer": {"period": 5000},
    "eval_period": 0,
    "log_period": 20,
}
