"""Recognise YOLO, Pascal VOC and KITTI labels, and say how to convert them to COCO."""

import html
import os
import re
import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..errors import InputError

_NUMBER = r"[ \t]+[-+.\deE]+"
_YOLO_LINE = re.compile(rf"\s*\d+(?:{_NUMBER}){{4,}}[ \t]*$", re.MULTILINE)
_KITTI_LINE = re.compile(rf"^([A-Za-z_]\S*)(?:{_NUMBER}){{14}}[ \t]*$", re.MULTILINE)
# The first name in an object: those of its parts come later.
_VOC_NAME = re.compile(r"<object>.*?<name>(.*?)</name>", re.DOTALL)
# Enough to meet a data set's labels, and little if the input is some large folder.
_MAX_FOLDERS, _FILES_PER_FOLDER, _MAX_CHARACTERS = 200, 20, 2**20


def require_no_other_format(path: Path) -> None:
    """Refuse a file or a folder of such labels, with the command that converts them."""
    for file in _label_files(path):
        text = _text_of(file)
        if _is_yolo_config(file):
            raise _refusal(path, "YOLO", _yolo_command(file))
        if file.suffix == ".xml" and "<annotation" in text and "<bndbox>" in text:
            command = _folder_command("pascalvoc", file, _VOC_NAME)
            raise _refusal(path, "Pascal VOC", command)
        if file.suffix == ".txt" and _KITTI_LINE.match(text):
            raise _refusal(path, "KITTI", _kitti_command(file))
        if file.suffix == ".txt" and _YOLO_LINE.match(text):
            raise _yolo_refusal(path, file)


def _refusal(path: Path, name: str, command: list[str], first: str = "") -> InputError:
    words = ["labelformat", "convert", *command, "--output-format", "coco"]
    return InputError(
        f"{path} holds {name} labels, and a COCO file is needed. {first}Convert them with: "
        f"pip install labelformat && {shlex.join(words)} --output-file labels.json"
    )


def _label_files(path: Path) -> Iterator[Path]:
    """The file itself, or the first few of each folder that may hold labels."""
    if path.is_file():
        yield path
    for folder, inner, names in islice(os.walk(path), _MAX_FOLDERS):
        inner.sort()
        for suffixes in (".yaml", ".yml"), (".xml",), (".txt",):
            own = sorted(name for name in names if name.endswith(suffixes))
            yield from (Path(folder, name) for name in own[:_FILES_PER_FOLDER])


def _text_of(file: Path) -> str:
    if not file.is_file() or not os.access(file, os.R_OK):
        return ""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(_MAX_CHARACTERS)


def _yolo_splits(config: Path) -> list[str]:
    """Those that it has, the most fit for an evaluation first."""
    text = _text_of(config)
    return [x for x in ("val", "test", "train") if re.search(rf"(?m)^{x}:[ \t]*[^\s#]", text)]


def _is_yolo_config(file: Path) -> bool:
    is_yaml = file.suffix in (".yaml", ".yml")
    return bool(is_yaml and re.search(r"(?m)^names:", _text_of(file)) and _yolo_splits(file))


def _yolo_command(config: Path) -> list[str]:
    lines = (_YOLO_LINE.match(_text_of(x)) for x in _label_files(config.parent))
    first = next(filter(None, lines), None)
    has_polygons = first is not None and len(first[0].split()) > 6
    return [
        *("--task", "instance-segmentation" if has_polygons else "object-detection"),
        *("--input-format", "yolov8", "--input-file", str(config)),
        *("--input-split", [*_yolo_splits(config), "val"][0]),
    ]


def _yolo_refusal(path: Path, file: Path) -> InputError:
    """The class names are in a YAML file above the label files, or nowhere."""
    above = list(file.absolute().parents)[:3]
    for config in (x for folder in above for x in sorted(folder.glob("*.y*ml"))):
        if _is_yolo_config(config):
            return _refusal(path, "YOLO", _yolo_command(config))
    labels = next((x for x in above if x.name == "labels"), None)
    config = (labels or above[0]).parent / "data.yaml"
    split = Path("images", above[0].relative_to(labels) if labels else "")
    move = "" if labels else f"Put them in labels/ and the images in images/, in {config.parent}. "
    write = f"Write {config} with the lines 'val: {split}' and 'names: [CLASS_0, CLASS_1, ...]'. "
    return _refusal(path, "YOLO", _yolo_command(config), move + write)


def _folder_command(input_format: str, file: Path, class_name: re.Pattern[str]) -> list[str]:
    """For a format with a file per image, whose classes the converter wants to be told."""
    texts = map(_text_of, file.parent.glob(f"*{file.suffix}"))
    names = {html.unescape(name) for text in texts for name in class_name.findall(text)}
    return [
        *("--task", "object-detection", "--input-format", input_format),
        *("--input-folder", str(file.parent), "--category-names", ",".join(sorted(names))),
    ]


def _kitti_command(file: Path) -> list[str]:
    known = (f"../{name}" for name in ("image_2", "images", "data"))
    images = next((x for x in known if (file.parent / x).is_dir()), ".")
    return [*_folder_command("kitti", file, _KITTI_LINE), "--images-rel-path", images]
