"""Bad input gets one line, quickly. FUZZ_SECONDS makes the property tests a fuzzer."""

import errno
import json
import os
import subprocess
import sys
import time
from functools import reduce
from operator import getitem
from pathlib import Path

import hypothesis
import numpy as np
from detectron2.data import DatasetCatalog
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as mask_util
from support import ROOT, cornercase, edited, load, train_net, using

from cornercase.io.masks import clean_mask, to_rle

FAR = 2e8
BAD = {
    "runs don't add up": {"size": [160, 320], "counts": "jfd03Q4=VLHj38PLNP4a0"},
    "far past": [[0, 0, FAR, 0, FAR, FAR, 0, FAR]],
    "outline": [[0, 0, 3000, 3000] * 2000],
    "not COCO's": {"size": [160, 320], "counts": "jfd03Q4=VLHj38PLNP4a"},
}
CAPPED = """
import json, resource, sys
from cornercase.cli import main
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31,) * 2)
sys.exit({main(words) for words in json.loads(sys.argv[1])} != {2})
"""


def test_masks_that_would_hang_or_crash_pycocotools(scenes, tmp_path):
    good = [x | {"score": 0.5} for x in load(scenes[1])["annotations"]]
    (tmp_path / "good.json").write_text(json.dumps(good))
    commands = []
    for number, mask in enumerate(BAD.values()):
        spoil = lambda file, mask=mask: file["annotations"][0].update(segmentation=mask)  # noqa: E731
        labels, results = edited(scenes, tmp_path, spoil, str(number))[1], tmp_path / f"r{number}"
        results.write_text(json.dumps([good[0] | {"segmentation": mask}]))
        commands += [
            ["categorize", tmp_path / "good.json", labels],
            ["categorize", results, scenes[1]],
            ["merge", scenes[1], labels],
        ]
    words = json.dumps([[*x, "--output", tmp_path / "out"] for x in commands], default=str)
    command = [sys.executable, "-c", CAPPED, words]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=90)
    lines = [line for line in done.stderr.splitlines() if "Warning" not in line]
    assert done.returncode == 0 and len(lines) == len(commands), done.stderr
    assert all(
        "(id 1)" in x and part in x for x, part in zip(lines, np.repeat(list(BAD), 3), strict=True)
    )


def test_a_bad_mask_of_a_registered_data_set(settings, scenes, refusal):
    mask = {"size": [160, 320], "counts": "0"}
    obj = {"bbox": [0, 0, 9, 9], "bbox_mode": 1, "category_id": 0, "segmentation": mask}
    record = {"image_id": 1, "file_name": f"{scenes[2]}/0000.jpg", "annotations": [obj]}
    DatasetCatalog.register("own", lambda: [record])
    settings |= {"DATASETS.TRAIN": ["own"], "DATASETS.TEST": ["own"]}
    for flags in [], ["--eval-only"]:
        assert "0000.jpg: its mask's runs" in refusal(train_net(settings, *flags))


@hypothesis.given(arrays(bool, st.tuples(st.integers(1, 70), st.integers(1, 70))))
def test_every_real_mask_is_accepted(mask):
    rle = to_rle(mask, mask.shape)
    assert clean_mask(rle, mask.shape) == (rle if mask.any() else None)
    np.testing.assert_array_equal(mask_util.decode(rle), mask)


def test_json_nested_too_deeply(scenes, tmp_path, fitting_table, refusal):
    (deep := tmp_path / "deep.json").write_text("[" * 200_000 + "]" * 200_000)
    for words in (
        ["categorize", deep, scenes[1]],
        ["merge", scenes[1], deep],
        ["predict", fitting_table, "--decision", deep],
    ):
        assert "deep.json" in refusal(cornercase(*words, "--output", tmp_path / "out"))


def test_an_image_id_that_no_table_holds(settings, scenes, tmp_path, refusal):
    def enlarge(file):
        file["images"].append({**file["images"][0], "id": 2**64 + 1})

    message = refusal(train_net(settings | using(edited(scenes, tmp_path, enlarge)), "--eval-only"))
    assert "images[6]" in message and "as text" in message


def test_a_full_disk_at_a_checkpoint(settings, monkeypatch, capfd):
    real = Path.open

    def full(path, mode="r", *args, **options):
        is_checkpoint = path.suffix == ".part" and mode == "wb"
        return real(Path("/dev/full") if is_checkpoint else path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", full)
    assert train_net(settings) == 2
    out, errors = capfd.readouterr()
    assert "Traceback" not in errors + Path(settings["OUTPUT_DIR"], "log.txt").read_text() + out
    assert os.strerror(errno.ENOSPC) in errors and "model_0000001.pth" in errors


def test_a_training_that_diverges(settings, refusal):
    assert "NaN" in refusal(train_net(settings | {"SOLVER.BASE_LR": 1e30}))


def documents():
    mask = to_rle(np.eye(8, 12), (8, 12))
    shapes = [mask, {"size": [8, 12], "counts": [10, 6, 80]}, [[0, 0, 9, 0, 9, 7]], []]
    common = {"category_id": 1, "bbox": [1, 1, 6, 5], "area": 30, "iscrowd": 0, "score": 0.5}
    common["attributes"] = {"occluded": False, "rotation": 30}
    objects = [
        {"id": n, "image_id": n % 2, "segmentation": x, **common} for n, x in enumerate(shapes)
    ]
    images = [
        {"id": n, "file_name": f"{n}.jpg", "height": 8, "width": 12, "drive": "a"} for n in (0, 1)
    ]
    categories = [{"id": 1, "name": "car"}, {"id": 2, "name": "van"}]
    labels = {"images": images, "annotations": objects, "categories": categories}
    return json.loads(json.dumps({"labels": labels, "results": objects}))


def places(value, path=()):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [x for key in keys for x in [(*path, key), *places(value[key], (*path, key))]]


EXTREMES = [2**31, 2**63, -(2**64), 10**400, 1e308, -1, 0, 60_000, "", "1", "\0", "\ud800", "true"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(EXTREMES),
    lambda x: (
        st.lists(x, max_size=7) | st.dictionaries(st.sampled_from(["id", "size", "counts"]), x)
    ),
    max_leaves=8,
)
EDITS = st.lists(st.tuples(st.sampled_from(places(documents())), st.booleans(), VALUES), max_size=3)
SECONDS = float(os.getenv("FUZZ_SECONDS", "0"))


def test_any_edit_of_a_coco_or_results_file_gives_a_result_or_a_message(tmp_path):
    (tmp_path / "empty.json").write_text(
        json.dumps(documents()["labels"] | {"images": [], "annotations": []})
    )

    @hypothesis.settings(max_examples=300, derandomize=not SECONDS)
    @hypothesis.given(EDITS)
    def check(edits):
        files = documents()
        for (*parents, key), remove, value in edits:
            if (*parents, key) in places(files):
                owner = reduce(getitem, parents, files)
                owner.pop(key) if remove and parents else owner.__setitem__(key, value)
        for name, content in files.items():
            (tmp_path / name).write_text(json.dumps(content))
        labels, results, output = (tmp_path / x for x in ("labels", "results", "merged.json"))
        assert cornercase("categorize", results, labels, "--output", tmp_path / "out") in (0, 2)
        for pair in (tmp_path / "empty.json", labels), (labels, labels):
            output.unlink(missing_ok=True)
            if cornercase("merge", *pair, "--output", output) == 0:
                results.write_text("[]")
                assert cornercase("categorize", results, output, "--output", tmp_path / "out") == 0

    end = time.monotonic() + SECONDS
    check()
    while time.monotonic() < end:
        check()
