"""Write tables in the form of nuImages, for the tests and for timing the reader at full size."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np

from cornercase.io.masks import to_rle
from cornercase_d2.data.nuimages import CATEGORY_CLASSES

_FRAMES_PER_LOG = 4
_SWEEPS = 12


def write_tree(
    root: Path, split: str, images: int, objects: int, size: tuple[int, int] = (900, 1600)
) -> list[Path]:
    """Write a split's tables, and return where its key frames belong. The last has no object."""
    rng, (height, width) = np.random.default_rng(0), size
    names = [
        name for name in CATEGORY_CLASSES if name not in ("vehicle.ego", "flat.driveable_surface")
    ]
    prefix = f"n013-2018-08-27-14-41-26+0800__{split}__"
    shapes = [_shape(rng, size) for _ in range(50)]
    tables: dict[str, list[dict[str, Any]]] = {
        "category": [
            {"token": _token("c", n), "name": x, "description": ""} for n, x in enumerate(names)
        ],
        "log": [{"token": _token("1", n)} for n in range(images // _FRAMES_PER_LOG + 1)],
        "sample": [],
        "sample_data": [],
        "object_ann": [],
    }
    for n in range(images):
        log, frames = (
            _token("1", n // _FRAMES_PER_LOG),
            range(n * (_SWEEPS + 1), (n + 1) * (_SWEEPS + 1)),
        )
        sample = {"token": _token("5", n), "timestamp": n, "log_token": log}
        tables["sample"].append({**sample, "key_camera_token": _token("d", frames[0])})
        for frame in frames:
            folder, camera = (
                "samples" if frame == frames[0] else "sweeps",
                ("CAM_FRONT", "CAM_BACK")[n % 2],
            )
            tables["sample_data"].append(
                {
                    "token": _token("d", frame),
                    "sample_token": sample["token"],
                    "ego_pose_token": _token("e", frame),
                    "calibrated_sensor_token": _token("a", n % 2),
                    "filename": f"{folder}/{camera}/{prefix}{frame:016}.jpg",
                    "fileformat": "jpg",
                    "width": width,
                    "height": height,
                    "timestamp": frame,
                    "is_key_frame": frame == frames[0],
                    "prev": _token("d", max(frame - 1, 0)),
                    "next": _token("d", frame + 1),
                }
            )
    for n in range(objects):
        box, mask = shapes[n % len(shapes)]
        tables["object_ann"].append(
            {
                "token": _token("0", n),
                "category_token": _token("c", n % len(names)),
                "bbox": box,
                "mask": mask if n % 7 else None,
                "attribute_tokens": [_token("f", 0)],
                "sample_data_token": _token("d", int(rng.integers(images - 1)) * (_SWEEPS + 1)),
            }
        )
    (root / f"v1.0-{split}").mkdir(parents=True)
    for name, records in tables.items():
        (root / f"v1.0-{split}/{name}.json").write_text(json.dumps(records))
    return [root / x["filename"] for x in tables["sample_data"] if x["is_key_frame"]]


def _token(kind: str, number: int) -> str:
    return f"{kind}{number:031x}"


def _shape(rng: np.random.Generator, size: tuple[int, int]) -> tuple[list[int], dict[str, Any]]:
    """A box, and a mask that fills only a part of it."""
    w, h = (rng.uniform(0.06, 0.3, 2) * size[::-1]).astype(int).tolist()
    x, y = int(rng.integers(size[1] - w)), int(rng.integers(size[0] - h))
    rle = to_rle([[x, y + h, x + w / 3, y, x + w * 0.7, y + h]], size)
    return [x, y, x + w, y + h], {
        **rle,
        "counts": base64.b64encode(rle["counts"].encode()).decode(),
    }
