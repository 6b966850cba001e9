"""Data sets: registering them, reading their labels and drawing the demo's."""

from .nuimages import register_nuimages
from .registration import register_builtin, register_coco, register_datasets, register_hold_out

register_builtin()

__all__ = ["register_coco", "register_datasets", "register_hold_out", "register_nuimages"]
