"""Run a LazyConfig that has the layout of Detectron2's own: model, dataloader, train and so on."""

import copy
import json
from collections.abc import Sequence
from typing import Any

from detectron2.config import CfgNode, LazyConfig, instantiate
from detectron2.evaluation import DatasetEvaluator, DatasetEvaluators
from detectron2.layers import get_norm
from detectron2.modeling.meta_arch.fcos import FCOSHead
from detectron2.modeling.meta_arch.retinanet import RetinaNetHead
from detectron2.solver import LRMultiplier
from detectron2.utils.registry import locate
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from torch import nn

from cornercase.errors import InputError, require
from cornercase.store.provenance import of_depth

from ..config import find_config
from ..data.mapper import MixedMaskMapper, skip_missing_masks
from ..data.registration import register_in_order
from ..evaluation import CornerCaseEvaluator, StreamingCOCOEvaluator
from ..modeling import Sampler
from ..modeling.families import family_of, stand_in
from .classes import model_classes
from .configuration import architecture_of, default_config, finish_config, set_architecture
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


def _target(node: Any) -> Any:
    """The class or function that a node calls, if any."""
    target = node.get("_target_") if isinstance(node, DictConfig) else None
    try:
        return locate(target) if isinstance(target, str) else target
    except ImportError as error:
        raise InputError(f"Can't import the _target_ {target}.") from error


def run_settings(lazy: DictConfig, folder: str = "") -> CfgNode:
    cfg = default_config()
    for key, path in _RUN_KEYS.items():
        if (value := _value(lazy, path)) is not None:
            is_one_name = key in ("DATASETS.TRAIN", "DATASETS.TEST") and isinstance(value, str)
            cfg.merge_from_list([key, [value] if is_one_name else repr(value)])
    set_architecture(cfg, architecture := _target(lazy.model))
    if family := family_of(architecture):
        count = _value(lazy, family.lazy_count)
        # 0 stands for unknown, where the YAML default would pass for the model's own.
        cfg.MODEL[family.node].NUM_CLASSES = count if isinstance(count, int) else 0
    require(len(cfg.DATASETS.TEST) < 2, "A LazyConfig tests on one data set at a time.")
    return finish_config(cfg, folder)


def _with_our_reader(loader: DictConfig, cfg: CfgNode) -> DictConfig:
    """A copy of a loader's node in which the stock mapper is ours."""
    loader = copy.deepcopy(loader)
    if _name(OmegaConf.select(loader, "mapper._target_")) in ("DatasetMapper", "MixedMaskMapper"):
        loader.mapper._target_, loader.mapper.bit_depth = MixedMaskMapper, cfg.INPUT.BIT_DEPTH
    return loader


def _model_node(lazy: DictConfig, cfg: CfgNode) -> DictConfig:
    """A copy of the model's node that builds the architecture of `cfg`, which may be a sampler."""
    node, architecture = copy.deepcopy(lazy.model), architecture_of(cfg)
    family = family_of(_target(node))
    if family and not issubclass(architecture, family.stock):
        for key in family.left_out:
            node.pop(key, None)
    node._target_ = architecture
    if sampler := stand_in(architecture):
        node._target_, node.keep_detections = sampler, True
    if _target(node.get("head")) in (RetinaNetHead, FCOSHead) and node.head.get("norm") == "GN":
        node.head.norm = _group_norm
    return node


def _group_norm(channels: int) -> nn.Module:
    """Detectron2 0.6 tries a head's norm on one channel, which can't be split into 32 groups."""
    return get_norm("GN", 32 if channels == 1 else channels)


def lazy_trainer(lazy: DictConfig) -> type[Trainer]:
    """A trainer class that builds its parts from `lazy`. It takes `run_settings(lazy)`."""

    class LazyTrainer(Trainer):
        ddp_options = _value(lazy, "train.ddp") or Trainer.ddp_options

        @classmethod
        def build_model(cls, cfg: CfgNode) -> nn.Module:
            model = skip_missing_masks(instantiate(_model_node(lazy, cfg)).to(cfg.MODEL.DEVICE))
            if isinstance(model, Sampler):
                model.classes = model_classes(cfg)
                model.settings |= cls.recorded_settings() | of_depth(cfg.INPUT.BIT_DEPTH)
            return model

        @classmethod
        def recorded_settings(cls) -> dict[str, Any]:
            recorded = {key: _value(lazy, key) for key in _RECORDED_KEYS}
            return dict(json.loads(json.dumps(recorded, default=_name)))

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
