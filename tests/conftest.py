import hypothesis
import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from support import BASE_SETTINGS, SHARED, stock_model

from cornercase_d2.data.scenes import write_scenes

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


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


@pytest.fixture(scope="session")
def weights_file(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "model.pth"
    torch.save({"model": stock_model().state_dict()}, path)
    return str(path)


@pytest.fixture
def settings(scenes, weights_file, tmp_path):
    """For a short run of demo.yaml on the scenes."""
    return {
        **BASE_SETTINGS,
        "MODEL.WEIGHTS": weights_file,
        "DATASETS.COCO_JSON": [scenes],
        "DATASETS.TRAIN": ["scenes"],
        "DATASETS.TEST": ["scenes"],
        "SOLVER.MAX_ITER": 4,
        "SOLVER.BASE_LR": 1e-6,
        "SOLVER.CHECKPOINT_PERIOD": 2,
        "OUTPUT_DIR": str(tmp_path / "out"),
    }
