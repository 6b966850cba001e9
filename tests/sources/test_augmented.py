import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as mask_util

from cornercase.errors import InputError
from cornercase.io.masks import to_rle
from cornercase.method.candidates import Candidates
from cornercase.method.samples import Samples
from cornercase.sources.augmented import DEFAULT_PASSES, augment
from cornercase.sources.protocol import Description, ImageInput, Source
from cornercase.store.provenance import differences, repetitions_of


def wedge(left=10):
    """A shape that a flip changes."""
    picture = Image.new("RGB", (200, 120))
    ImageDraw.Draw(picture).polygon([(left, 20), (left, 99), (left + 59, 99)], "white")
    return ImageInput("wedge.png", 1, (120, 200), picture)


class Bright(Source):
    """Finds the bright pixels, so that each pass mapped back must give the same object."""

    description = Description(["wedge"], "weights")

    def sample(self, batch):
        return [self.detect(image, np.asarray(image.picture)[..., 0] > 127) for image in batch]

    def detect(self, image, mask):
        assert mask.shape == image.size == (120 * image.scale, 200 * image.scale)
        boxes = [Image.fromarray(mask).getbbox()] if mask.any() else []
        masks, probs = [to_rle(mask, image.size)], np.array([[0.8, 0.2]])
        found = len(boxes)
        return Samples.of_detections(image.size, boxes, probs=probs[:found], masks=masks[:found])


class Sampling(Bright):
    """With all that a sampler of Detectron2 gives."""

    description = Description(["wedge"], settings={"MODEL.MC_DROPOUT.NUM_SAMPLES": 2})

    def detect(self, image, mask):
        import torch

        twice = super().detect(image, mask).subset(np.array([0, 0]))
        small = Image.fromarray(mask).crop(twice.boxes[0]).resize((28, 28))
        masks = torch.tensor(np.array(small)).float().expand(2, -1, -1)
        # The upright edge is the sure one.
        is_left = masks[0, :, :14].sum() > masks[0, :, 14:].sum()
        std = np.array([[1, 2, 3, 4] if is_left else [3, 2, 1, 4]] * 2) * image.scale
        return replace(
            twice,
            repetitions=np.arange(2),
            num_repetitions=2,
            is_one_pass=False,
            masks=None,
            predict_masks=lambda x: masks[x] * image.scale if len(x) else torch.zeros(0, 1, 1),
            box_std=std,
            candidates=Candidates(twice.boxes, twice.probs),
            embed=lambda: twice.boxes[0],
        )


def run(source, *images):
    return source.sample([source.prepare(image) for image in images])


def test_every_pass_is_mapped_back():
    source, images = augment(Bright(), DEFAULT_PASSES), [wedge(), wedge(100)]
    for samples, plain in zip(run(source, *images), run(Bright(), *images), strict=True):
        assert samples.repetitions.tolist() == [0, 1, 2, 3] and samples.image_size == (120, 200)
        assert np.abs(samples.boxes - plain.boxes).max() < 2
        assert samples.masks[1] == plain.masks[0]
        assert mask_util.iou(samples.masks, plain.masks, [0]).min() > 0.95
        objects = source.summarize(samples)
        assert objects.num_samples.tolist() == [4] and np.isfinite(objects.criteria).all()


def test_an_image_without_detections():
    source = augment(Bright(), DEFAULT_PASSES)
    [samples] = run(source, wedge(500))
    assert samples.num_repetitions == 4
    assert source.summarize(samples).criteria.shape == (0, 26)


@pytest.mark.parametrize("after_nms", [True, False])
def test_a_source_with_repetitions_of_its_own(after_nms):
    source = augment(Sampling(), ["flip", "2"])
    [samples], [plain] = run(source, wedge()), run(Sampling(), wedge())
    assert samples.repetitions.tolist() == list(range(6))
    assert samples.num_repetitions == repetitions_of(source.description.settings) == 6
    assert np.allclose(samples.box_std, [1, 2, 3, 4])
    assert (samples.embed() == plain.embed()).all()
    assert (samples.candidates.boxes == plain.boxes).all()
    masks = samples.predict_masks(np.array([5, 0, 3, 4]))
    assert masks.amax((1, 2)).tolist() == [2, 1, 1, 2]
    assert (masks[1] != masks[2]).float().mean() < 0.05
    assert [len(samples.predict_masks(np.arange(count))) for count in (0, 1)] == [0, 1]
    objects = source.summarize(replace(samples, after_nms=after_nms))
    assert objects.num_samples.tolist() == [6] and objects.scores == pytest.approx([0.8])


def test_the_wrapped_source_summarizes_and_describes():
    inner = Bright()
    inner.workers, inner.summarize = 7, len
    source = augment(inner, ["Flip", "1.250"])
    assert source.workers == 7 and source.summarize(run(source, wedge())[0]) == 3
    made_by = source.description.provenance()
    assert made_by == {**inner.description.provenance(), "augment": ["flip", "1.25"]}
    assert differences(inner.description.provenance(), made_by)


@pytest.mark.parametrize("passes", ["flop", "0", "-1", "nan", "inf", "9", "1", "", "0.8,.80"])
def test_bad_passes(passes):
    with pytest.raises(InputError, match=r"^--augment.*\.$"):
        augment(Bright(), passes.split(","))


def test_no_torch_is_needed():
    code = (
        "import runpy, sys; sys.modules['torch'] = None; import cornercase.sources.results;"
        f"runpy.run_path({__file__!r})['test_every_pass_is_mapped_back']()"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
