"""The stock families of detectors, and the samplers that can stand in for each."""

from collections.abc import Callable
from typing import Any, NamedTuple

from detectron2.modeling import GeneralizedRCNN, PanopticFPN, RetinaNet, ROIHeads
from detectron2.modeling.meta_arch.fcos import FCOS
from torch import nn

from cornercase.errors import InputError
from uad_d2 import UAD

from .heads import check_box_head_takes_dropout, check_roi_heads
from .mc_dropout import MCDropoutRCNN
from .nms_off import NMSOffRCNN
from .retinanet import SamplingFCOS, SamplingRetinaNet
from .sampler import Sampler
from .uad import SamplingUAD


class Method(NamedTuple):
    """A way to draw samples."""

    sampler: type[Sampler]
    description: str
    head_checks: tuple[Callable[[ROIHeads], None], ...] = ()

    def fits(self, model: nn.Module) -> bool:
        try:
            for check in self.head_checks:
                check(model.roi_heads)
        except InputError:
            return False
        return True


class Family(NamedTuple):
    """
    Attributes:
        stock: the meta-architecture.
        methods: best first.
        node: the node under MODEL that holds NUM_CLASSES.
        lazy_count: the key of that number in a LazyConfig.
        left_out: the arguments of `stock` that its samplers don't take.
        keeps_detections: the first sampler can give the stock detections beside its clusters.
    """

    stock: type
    methods: tuple[Method, ...]
    node: str
    lazy_count: str
    left_out: tuple[str, ...] = ()
    keeps_detections: bool = False


def _before_nms(sampler: type[Sampler]) -> tuple[Method]:
    return (Method(sampler, "its candidates before NMS"),)


_RCNN = Family(
    GeneralizedRCNN,
    (
        Method(MCDropoutRCNN, "MC-Dropout", (check_roi_heads, check_box_head_takes_dropout)),
        Method(NMSOffRCNN, "NMS off", (check_roi_heads,)),
    ),
    "ROI_HEADS",
    "model.roi_heads.num_classes",
)
_STUFF = (
    "sem_seg_head",
    *(f"combine_{x}_thresh" for x in ("overlap", "stuff_area", "instances_score")),
)
# A subclass comes before its base.
FAMILIES = (
    _RCNN._replace(stock=PanopticFPN, left_out=_STUFF),
    _RCNN,
    Family(RetinaNet, _before_nms(SamplingRetinaNet), "RETINANET", "model.num_classes"),
    Family(FCOS, _before_nms(SamplingFCOS), "RETINANET", "model.num_classes"),
    Family(UAD, _before_nms(SamplingUAD), "UAD", "model.head.num_classes", keeps_detections=True),
)


def family_of(architecture: Any) -> Family | None:
    """That of a model's class. A function that builds a model has none."""
    if not isinstance(architecture, type):
        return None
    return next((x for x in FAMILIES if issubclass(architecture, x.stock)), None)


def stand_in(architecture: Any) -> type[Sampler] | None:
    """The sampler that the trainers build in its place, because that changes no detection."""
    family = family_of(architecture)
    if family is None or not family.keeps_detections or architecture is not family.stock:
        return None
    return family.methods[0].sampler
