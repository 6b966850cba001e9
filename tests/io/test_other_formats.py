import re
import shlex
import shutil
import subprocess

import pytest
from PIL import Image

from cornercase.errors import InputError
from cornercase.io.coco import CocoFile
from cornercase.io.other_formats import require_no_other_format

CONFIG = "path: .\ntrain: images/train\nval: images/val\nnames:\n  0: bus\n  1: car\n"
YOLO = {"images/val/a.png": None, "labels/val/a.txt": "1 0.25 0.5 0.3 0.4\n"}
POLYGON = {"labels/val/a.txt": "1 0.1 0.3 0.4 0.3 0.4 0.7 0.1 0.7\n"}
VOC = """<annotation><filename>a.png</filename><size><width>100</width><height>50</height></size>
<owner><name>Ann</name></owner><object><name>car</name>
<bndbox><xmin>10</xmin><ymin>15</ymin><xmax>40</xmax><ymax>35</ymax></bndbox>
<part><name>wheel</name></part></object></annotation>"""
KITTI = "car 0.00 0 -1.58 10.00 15.00 40.00 35.00 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"
LAYOUTS = {
    "yolo": (
        "YOLO",
        {"data.yaml": CONFIG, **YOLO},
        ["data.yaml", "labels/val", "labels/val/a.txt"],
    ),
    "polygons": ("YOLO", {"data.yaml": CONFIG, **YOLO, **POLYGON}, []),
    "no config": ("YOLO", YOLO, []),
    "voc": ("Pascal VOC", {"Annotations/a.xml": VOC}, ["Annotations/a.xml"]),
    "kitti": (
        "KITTI",
        {"calib/a.txt": "P0: 1 0 0", "image_2/a.png": None, "label_2/a.txt": KITTI},
        ["label_2", "label_2/a.txt"],
    ),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("RGB", (100, 50)).save(folder / name)
        else:
            (folder / name).write_text(text)


def refusal(path):
    with pytest.raises(InputError) as caught:
        require_no_other_format(path)
    return str(caught.value), shlex.split(str(caught.value).rpartition(" && ")[2])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_way_in_gives_the_same_command(tmp_path, layout):
    (name, files, entries), folder = LAYOUTS[layout], tmp_path / "Ann's data"
    write(folder, files)
    message, command = refusal(folder)
    assert f"holds {name} labels" in message and "\n" not in message
    assert any(word.startswith(str(folder)) for word in command)
    assert all(refusal(folder / entry)[1] == command for entry in entries)


@pytest.mark.skipif(not shutil.which("labelformat"), reason="needs pip install labelformat")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_command_converts(tmp_path, layout):
    folder = tmp_path / "Ann's data"
    write(folder, LAYOUTS[layout][1])
    message, command = refusal(folder)
    if asked := re.search("Write (.*) with the lines '(.*?)'", message):
        write(folder, {asked[1]: f"{asked[2]}\nnames: [bus, car]"})
    subprocess.run(command, cwd=tmp_path, check=True)
    file = CocoFile(tmp_path / "labels.json")
    [image] = file.records
    [found] = image["annotations"]
    assert (image["file_name"], image["width"]) == ("a.png", 100)
    assert found["bbox"] == pytest.approx([10, 15, 30, 20])
    assert file.class_names[found["category_id"]] == "car" and "wheel" not in file.class_names
    assert ("segmentation" in found) == (layout == "polygons")


def test_other_files_pass(tmp_path):
    files = {"a.png": None, "list.txt": "a.png\n", "b.yaml": "names: [a]", "c.xml": "<a/>"}
    write(tmp_path, files)
    (tmp_path / "binary.txt").write_bytes(bytes(range(256)))
    for name in "", "none", "binary.txt", *files:
        assert require_no_other_format(tmp_path / name) is None
