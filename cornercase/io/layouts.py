"""Find the labels and the images in what CVAT, FiftyOne, Label Studio or `export` wrote."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError, require
from ..io.coco import locate
from ..io.files import read_json, replacing_folder

_LABEL_FILES = ("annotations/instances_*.json", "labels.json", "result.json")
# Label Studio puts it before the name of each file that was uploaded.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
# JSON packs to a tenth or so, and pictures not at all.
_MAX_RATIO, _ANY_RATIO_BYTES = 100, 2**30


def labels_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    # An archive may wrap it all in one more folder.
    for above in "", "[!._]*/":
        if found := [file for name in _LABEL_FILES for file in path.glob(above + name)]:
            break
    require(len(found) == 1, f"{path} holds {len(found)} COCO files. Name the one to merge.")
    return found[0]


def image_folders(labels: Path) -> list[Path]:
    """Where the images of a COCO file may be, by the usual layouts."""
    here, subset = Path(os.path.abspath(labels)).parent, labels.stem.removeprefix("instances_")
    beside = [here / "data", here / "images", here / subset, here]
    above = [here.parent / "images" / subset, here.parent / "images", here.parent / subset]
    return [x for x in (above * (here.name == "annotations") + beside) if x.is_dir()]


def image_folder_of(labels: Path) -> Path:
    """The usual place that has a COCO file's first image, or else the file's own folder."""
    document = read_json(labels)
    with suppress(LookupError, TypeError, AttributeError, ValueError):
        name = document["images"][0]["file_name"]
        return [x for x in image_folders(labels) if os.path.isfile(locate(str(x), name))][:1].pop()
    return labels.parent


def uploaded_name(name: str) -> str:
    return _UPLOAD_PREFIX.sub("", os.path.basename(name))


def find_image(name: str, folders: Sequence[Path]) -> str | None:
    """A tool may have put its own folders, or a prefix, before the name."""
    names = (name, os.path.basename(name), uploaded_name(name))
    paths = (locate(str(folder), one) for one in names for folder in folders)
    return next(filter(os.path.isfile, paths), None)


def short_path(file: str, root: Path) -> str:
    """The name that leads from `root` to the file: a relative one if they are near."""
    for form in os.path.abspath, os.path.realpath:
        name = os.path.relpath(form(file), form(root))
        # From a link, ".." leads to the parent of its target.
        if name.split("/").count("..") <= 2 and os.path.realpath(root / name) == os.path.realpath(
            file
        ):
            return name
    return os.path.abspath(file)


@contextmanager
def unpacked(path: Path, folder: Path) -> Iterator[Path]:
    """Yield `path` or, for a zip, `folder` with its content. A failure removes that again."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        yield path
        return
    require(path.is_file(), f"There is no file {path}.")
    try:
        with zipfile.ZipFile(path) as archive, replacing_folder(folder) as scratch:
            size = sum(member.file_size for member in archive.infolist())
            require(
                size <= max(_MAX_RATIO * path.stat().st_size, _ANY_RATIO_BYTES),
                f"{path} would unpack to {size:,} bytes, over {_MAX_RATIO} times its size.",
            )
            archive.extractall(scratch)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"Can't unpack {path}: {error}.") from error
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder)
        raise
