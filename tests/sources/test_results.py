import json

import numpy as np
import pytest
from pycocotools import mask as mask_util

from cornercase.errors import InputError
from cornercase.io.coco import CocoFile
from cornercase.io.labels import Labels
from cornercase.io.masks import box_polygon, to_rle
from cornercase.method.criteria import CRITERIA
from cornercase.sources.models import Model
from cornercase.sources.protocol import ImageInput
from cornercase.store.provenance import differences

SIZE = (40, 60)
CATEGORIES = [{"id": 7, "name": "truck"}, {"id": 3, "name": "car"}]
CAR = {"image_id": 1, "category_id": 3, "bbox": [10, 10, 20, 20], "score": 0.9}
OUTLINE = box_polygon(10, 10, 30, 30)


@pytest.fixture
def load(tmp_path):
    def load(*files, categories=CATEGORIES, **settings):
        images = [{"id": n, "file_name": f"{n}.jpg", "height": 40, "width": 60} for n in (1, 2)]
        path = tmp_path / "images.json"
        path.write_text(json.dumps({"images": images, "categories": categories}))
        names = [f"{n}.json" for n in range(len(files))]
        for name, entries in zip(names, files, strict=True):
            (tmp_path / name).write_text(json.dumps(entries))
        model = Model(results=names, folder=str(tmp_path), **settings)
        return model.load(Labels.of_file(str(path), CocoFile(path)))

    return load


def objects_of(source, image_id=1, size=SIZE):
    prepared = source.prepare(ImageInput("a.jpg", image_id, size, None))
    return source.summarize(source.sample([prepared])[0])


def test_one_file_is_kept_as_it_is(load):
    outside = CAR | {"category_id": 7, "bbox": [-5, 0, 100, 20], "score": 12.3456789012345}
    source = load([CAR, CAR | {"score": -1}, outside])
    objects = objects_of(source)
    assert objects.scores.tolist() == [12.3456789012345, 0.9, -1]
    assert objects.classes.tolist() == [1, 0, 0]
    assert objects.boxes[0].tolist() == [-5, 0, 95, 20]
    assert np.isnan(objects.criteria).all() and objects.class_probs is objects.masks is None
    assert len(objects_of(source, 2)) == 0
    assert len(objects_of(load([CAR, CAR | {"score": 0.5}], min_score=0.9))) == 1


def test_masks_come_in_every_form(load):
    bare = {key: value for key, value in CAR.items() if key != "bbox"}
    forms = [CAR | {"segmentation": OUTLINE}, bare | {"segmentation": to_rle(OUTLINE, SIZE)}, CAR]
    objects = objects_of(load(forms))
    assert mask_util.area(objects.rles).tolist() == [400, 400, 0]
    assert objects.boxes.tolist() == [[10, 10, 30, 30]] * 3


def test_several_files_are_repetitions(load):
    first = CAR | {"segmentation": OUTLINE}
    moved = {"bbox": [12, 10, 20, 20], "segmentation": box_polygon(12, 10, 32, 30), "score": 0.6}
    stray = first | {"bbox": [45, 0, 9, 9]}
    source = load([first, stray], [first | moved], [])
    objects = objects_of(source)
    assert objects.boxes.tolist() == [[11, 10, 31, 30]]
    assert objects.scores == pytest.approx([0.5]) and objects.num_samples.tolist() == [2]
    criteria = dict(zip(CRITERIA, objects.criteria[0], strict=True))
    assert {x for x in criteria if np.isnan(criteria[x])} == {"score_2nd_mean", "score_2nd_std"}
    assert criteria["mask_cx_std"] > 0 == criteria["mask_cy_std"]
    assert objects_of(source, 2).criteria.shape == (0, len(CRITERIA))


def test_a_box_under_two_classes_stays_two_objects(load):
    truck = CAR | {"category_id": 7, "score": 0.2}
    objects = objects_of(load([truck, CAR, truck | {"score": 0}], [CAR, truck]))
    assert objects.classes.tolist() == [0, 1]
    assert objects.scores == pytest.approx([0.9, 0.2])
    # Files that disagree about the class still mean one object.
    assert objects_of(load([CAR], [truck])).num_samples.tolist() == [2]


def test_a_decision_fits_other_files_of_the_same_kind(load):
    val, test = load([CAR]).description, load([CAR, CAR]).description
    assert val.inputs != test.inputs
    assert not differences(val.provenance(), test.provenance())
    for other in load([CAR], [CAR]), load([CAR], min_score=0.1):
        assert differences(val.provenance(), other.description.provenance())


def test_classes_of_another_file(load, tmp_path):
    own = load([CAR]).description.model_classes
    assert own.names == ["car", "truck"] and not own.stated
    more = [{"id": 1, "name": "bus"}, {"id": 2, "name": "car"}]
    (tmp_path / "all.json").write_text(json.dumps({"categories": more}))
    source = load([CAR | {"category_id": 2}], categories=[], classes="all.json")
    assert source.description.model_classes.stated == ["bus", "car"]
    assert objects_of(source).classes.tolist() == [1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 99}, "image_id 99"),
        ({"category_id": 0}, "category_id 0"),
        ({"score": None}, "malformed"),
        ({"score": float("nan")}, "not finite"),
        ({"score": 90}, "scale their scores"),
        ({"bbox": [0, 0, -1, 1]}, "bbox"),
        ({"segmentation": {"size": [4, 4], "counts": [16]}}, "mask's size"),
    ],
)
def test_a_wrong_record_is_named(load, change, message):
    with pytest.raises(InputError, match=rf"1.json: \[1\].*{message}"):
        load([CAR], [CAR, CAR | change])


def test_what_cannot_be_used_is_refused(load):
    with pytest.raises(InputError, match=r"COCO file .* as INPUT"):
        Model(results=["a.json"]).load(None)
    with pytest.raises(InputError, match="which is a list"):
        load({"annotations": []})
    with pytest.raises(InputError, match=r"1.json has masks, and .*0.json has none"):
        load([CAR], [CAR | {"segmentation": OUTLINE}])
    with pytest.raises(InputError, match="--results-classes"):
        load([CAR], categories=[])
    with pytest.raises(InputError, match='no "categories" list'):
        load([CAR], classes="0.json")
    with pytest.raises(InputError, match="its record says 60x40"):
        objects_of(load([CAR]), size=(80, 120))
