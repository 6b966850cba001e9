"""Run a LazyConfig that has the layout of Detectron2's own: model, dataloader, train and so on."""

import copy
import json
from collections.abc import Sequence
from typing import Any

from detectron2.config import CfgNode, LazyConfig, instantiate
from detectron2.evaluation import DatasetEvaluator, DatasetEvaluators
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.solver import LRMultiplier
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from torch import nn

from ..config import find_config
from ..data.mapper import MixedMaskMapper, skip_missing_masks
from ..data.registration import register_in_order
from cornercase.errors import InputError, require
from ..evaluation import CornerCaseEvaluator, StreamingCOCOEvaluator
from ..modeling import Sampler, SamplingUAD
from cornercase.store.provenance import of_depth
from .classes import model_classes
from .configuration import default_config, finish_config
from .evaluators import CatalogEvaluator, aligned_labels, uncertainty_evaluators
from .trainer import Trainer

# The hooks, the checks and the evaluators read these through a YAML-style config.
_RUN_KEYS = {
    "OUTPUT_DIR": "train.output_dir",
    "MODEL.WEIGHTS": "train.init_checkpoint",
    "MODEL.DEVICE": "train.device",
    "SOLVER.MAX_ITER": "train.max_iter",
    "SOLVER.AMP.ENABLED": "train.amp.enabled",
    "SOLVER.CHECKPOINT_PERIOD": "train.checkpointer.period",
    "TEST.EVAL_PERIOD": "train.eval_period",
    "MODEL.ROI_HEADS.NUM_CLASSES": "model.roi_heads.num_classes",
    "MODEL.UAD.NUM_CLASSES": "model.head.num_classes",
    "MODEL.MASK_ON": "dataloader.train.mapper.use_instance_mask",
    "DATASETS.TRAIN": "dataloader.train.dataset.names",
    "DATASETS.TEST": "dataloader.test.dataset.names",
    "DATASETS.COCO_JSON": "datasets.coco_json",
    "DATASETS.HOLD_OUT": "datasets.hold_out",
    "DATASETS.CVAT_MASKS": "datasets.cvat_masks",
    "CORNER_CASE.CLASS_NAMES": "datasets.class_names",
    "INPUT.BIT_DEPTH": "datasets.bit_depth",
}
# What shapes the criteria beyond the settings that the model records itself.
_RECORDED_KEYS = (
    *("dataloader.test.mapper", "model.postprocessor", "model.pixel_mean", "model.pixel_std"),
    *(f"model.proposal_generator.{x}" for x in ("pre_nms_topk", "post_nms_topk", "nms_thresh")),
)


def load_lazy_config(config_file: str, overrides: Sequence[str]) -> DictConfig:
    lazy = LazyConfig.load(str(find_config(config_file)))
    for key in ("model", "dataloader", "train"):
        require(key in lazy, f"{config_file} defines no `{key}`.")
    require(all("=" in one for one in overrides), "A LazyConfig takes its settings as key=value.")
    try:
        return LazyConfig.apply_overrides(lazy, list(overrides))
    except (HydraException, KeyError) as error:
        raise InputError(f"Can't apply the settings: {str(error).splitlines()[0]}") from error


def _value(lazy: DictConfig, key: str) -> Any:
    value = OmegaConf.select(lazy, key)
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def _name(target: Any) -> str:
    return target.rpartition(".")[2] if isinstance(target, str) else getattr(target, "__name__", "")


def run_settings(lazy: DictConfig) -> CfgNode:
    cfg = default_config()
    for key, path in _RUN_KEYS.items():
        if (value := _value(lazy, path)) is not None:
            is_one_name = key in ("DATASETS.TRAIN", "DATASETS.TEST") and isinstance(value, str)
            cfg.merge_from_list([key, [value] if is_one_name else repr(value)])
    if (name := _name(lazy.model._target_)) in META_ARCH_REGISTRY:
        cfg.MODEL.META_ARCHITECTURE = name
    require(len(cfg.DATASETS.TEST) < 2, "A LazyConfig tests on one data set at a time.")
    return finish_config(cfg)


def _with_our_reader(loader: DictConfig, cfg: CfgNode) -> DictConfig:
    """A copy of a loader's node in which the stock mapper is ours."""
    loader = copy.deepcopy(loader)
    if _name(OmegaConf.select(loader, "mapper._target_")) in ("DatasetMapper", "MixedMaskMapper"):
        loader.mapper._target_, loader.mapper.bit_depth = MixedMaskMapper, cfg.INPUT.BIT_DEPTH
    return loader


def lazy_trainer(lazy: DictConfig) -> type[Trainer]:
    """A trainer class that builds its parts from `lazy`. It takes `run_settings(lazy)`."""

    class LazyTrainer(Trainer):
        ddp_options = _value(lazy, "train.ddp") or Trainer.ddp_options

        @classmethod
        def build_model(cls, cfg: CfgNode) -> nn.Module:
            node = copy.deepcopy(lazy.model)
            if cfg.MODEL.META_ARCHITECTURE == "UAD":
                node._target_, node.keep_detections = SamplingUAD, True
            model = skip_missing_masks(instantiate(node).to(cfg.MODEL.DEVICE))
            if isinstance(model, Sampler):
                model.classes = model_classes(cfg)
                recorded = {key: _value(lazy, key) for key in _RECORDED_KEYS}
                model.settings |= json.loads(json.dumps(recorded, default=_name)) | of_depth(cfg)
            return model

        @classmethod
        def build_optimizer(cls, cfg: CfgNode, model: nn.Module) -> Any:
            lazy.optimizer.params.model = model
            return instantiate(lazy.optimizer)

        @classmethod
        def build_lr_scheduler(cls, cfg: CfgNode, optimizer: Any) -> Any:
            return LRMultiplier(optimizer, instantiate(lazy.lr_multiplier), cfg.SOLVER.MAX_ITER)

        @classmethod
        def build_train_loader(cls, cfg: CfgNode) -> Any:
            node = _with_our_reader(lazy.dataloader.train, cfg)
            names = [register_in_order(x, cfg.CORNER_CASE.CLASS_NAMES) for x in cfg.DATASETS.TRAIN]
            if names != list(cfg.DATASETS.TRAIN):
                node.dataset.names = names
            return instantiate(node)

        @classmethod
        def build_test_mapper(cls, cfg: CfgNode) -> Any:
            return instantiate(_with_our_reader(lazy.dataloader.test, cfg).mapper)

        @classmethod
        def build_test_loader(cls, cfg: CfgNode, dataset_name: str) -> Any:
            return instantiate(_with_our_reader(lazy.dataloader.test, cfg))

        @classmethod
        def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
            if "evaluator" not in lazy.dataloader:
                return super().build_evaluator(cfg, dataset_name)
            given = instantiate(lazy.dataloader.evaluator)
            given = list(given) if isinstance(given, Sequence) else [given]
            labels, kinds = aligned_labels(cfg, dataset_name), list(map(type, given))
            ours = uncertainty_evaluators(cfg, labels)
            ours = [x for x in ours if type(getattr(x, "evaluator", x)) not in kinds]
            # Ours learn the model's classes from its outputs.
            by_name = CornerCaseEvaluator | StreamingCOCOEvaluator
            given = [x if isinstance(x, by_name) else CatalogEvaluator(x, labels) for x in given]
            return DatasetEvaluators(ours + given)

    return LazyTrainer
