"""Check and identify the loaded weights of a torch module."""

import hashlib
from typing import Any

from ..errors import require


def hash_weights(model: Any) -> str:
    """A digest of the loaded values, which does not depend on their file or device."""
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.cpu().float().contiguous().numpy().data)
    return digest.hexdigest()


def require_finite(model: Any, source: str) -> None:
    """Such a model finds nothing, which would pass for a result."""
    for name, tensor in model.state_dict().items():
        require(
            not hasattr(tensor, "isfinite") or tensor.isfinite().all(),
            f"{source} is broken: {name} holds NaN or infinity. Use an earlier checkpoint.",
        )
