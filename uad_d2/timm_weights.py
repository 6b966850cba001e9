"""Rename a timm or torchvision ResNet's weights for Detectron2."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from .errors import UADError

_TENSOR = r"\.(weight|bias|running_mean|running_var)"
_LAYERS = {
    **{f"conv{n}": f"conv{n}" for n in (1, 2, 3)},
    **{f"bn{n}": f"conv{n}.norm" for n in (1, 2, 3)},
    "downsample.0": "shortcut",
    "downsample.1": "shortcut.norm",
}


def convert_resnet(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """A checkpoint that `DetectionCheckpointer` loads into any model with a ResNet backbone."""
    model = {
        _rename(key): value
        for key, value in weights.items()
        if not key.startswith("fc.") and not key.endswith(".num_batches_tracked")
    }
    return {"model": model, "matching_heuristics": True}


def _rename(key: str) -> str:
    found = re.fullmatch(rf"(?:layer([1-4])\.(\d+)\.)?(.+){_TENSOR}", key)
    if found is None or found[3] not in _LAYERS:
        raise UADError(f"Only plain ResNets and ResNeXts can be converted, and they have no {key}.")
    stage, block, layer, tensor = found.groups()
    place = f"res{int(stage) + 1}.{block}" if stage else "stem"
    return f"{place}.{_LAYERS[layer]}.{tensor}"


def read_weights(source: str) -> dict[str, Tensor]:
    """From a .safetensors file, or a Hugging Face model such as `timm/resnet18.a1_in1k`."""
    try:
        from huggingface_hub import hf_hub_download
        from safetensors import SafetensorError
        from safetensors.torch import load_file
    except ImportError as error:
        raise UADError("This needs `pip install huggingface_hub safetensors`.") from error
    try:
        is_file = source.endswith(".safetensors") or Path(source).is_file()
        return load_file(source if is_file else hf_hub_download(source, "model.safetensors"))
    except (OSError, ValueError, SafetensorError) as error:
        raise UADError(f"Can't read {source}: {str(error).strip().splitlines()[0]}") from error
