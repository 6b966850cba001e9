import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from hypothesis import settings
from support import SHARED

from cornercase_d2.data.scenes import write_scenes

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated():
    """Each test starts from one seed, and its data sets are forgotten after it."""
    torch.manual_seed(0)
    known = [(catalog, set(catalog)) for catalog in (DatasetCatalog, MetadataCatalog)]
    yield
    for catalog, names in known:
        for name in set(catalog) - names:
            catalog.remove(name)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real images and trained models in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """The `DATASETS.COCO_JSON` entry of six generated scenes with four classes."""
    return write_scenes(tmp_path_factory.mktemp("data"), "scenes", 6, seed=7)
