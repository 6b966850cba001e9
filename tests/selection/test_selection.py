import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from cornercase.inference.tracks import flag_tracks
from cornercase.method.embedding import EMBEDDING_SIZE, embedding_column, max_similarity
from cornercase.selection import greedy
from cornercase.selection.rules import Excluded, Rule, select
from cornercase.selection.values import Relevance
from cornercase.store.table import verdict_columns
from cornercase_d2 import write_table

NOTHING = np.zeros((0, EMBEDDING_SIZE), np.float32)


def looks(count, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, EMBEDDING_SIZE)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def write_run(folder, images, scenes=None):
    """`images` maps names to objects: (class, chance of a corner case[, size])."""
    rows = [(name, *one, 0.2)[:4] for name, objects in images.items() for one in objects]
    files, classes, chances, sizes = map(list, zip(*rows, strict=True))
    probs = np.zeros((len(rows), 5))
    probs[:, 0], probs[:, 1] = 1 - np.array(chances), chances
    objects = {"image_id": files, "file_name": files, "class_name": classes, "relative_size": sizes}
    made_by = {"class_names": ["car", "deer"]}
    table = pa.table(objects | verdict_columns(probs.argmax(1), probs))
    write_table(folder / "objects.parquet", table, made_by)
    names = list(images)
    columns = {
        **dict.fromkeys(("image_id", "file_name", "image_hash"), names),
        "folder": [name.rpartition("/")[0] for name in names],
        "status": ["ok"] * len(names),
        "num_objects": list(map(len, images.values())),
        "embedding": embedding_column(looks(len(names))[scenes or slice(None)]),
    }
    write_table(folder / "images.parquet", pa.table(columns), made_by)


def chosen(folder, *args, excluded=None, **options):
    return select(folder, Rule(*args, **options), excluded).file_names


def test_the_papers_rules_and_a_budget(tmp_path):
    sure, unsure = ("car", 0.1), ("car", 0.9)
    images = {
        "none": [sure],
        "one": [unsure, sure],
        "two": [unsure] * 2,
        "close": [("car", 0.45)] * 3,
    }
    write_run(tmp_path, images)
    assert chosen(tmp_path) == ["two", "one"]
    assert chosen(tmp_path, at_least=2) == ["two"]
    assert chosen(tmp_path, 2) == ["two", "close"]
    assert chosen(tmp_path, 3, at_least=1) == ["two", "one"]
    assert len(chosen(tmp_path, 99)) == 4


def test_an_image_also_costs_its_objects(tmp_path):
    write_run(tmp_path, {"crowded": [("car", 0.6)] + [("car", 0.01)] * 20, "lone": [("car", 0.6)]})
    assert chosen(tmp_path, 1) == ["lone"]
    assert chosen(tmp_path, 1, image_cost=1000) == ["crowded"]


def test_a_common_class_does_not_take_the_budget(tmp_path):
    images = {f"car{n}": [("car", 0.8)] for n in range(200)}
    write_run(tmp_path, images | {f"deer{n}": [("deer", 0.55)] for n in range(10)})
    assert 5 <= sum("deer" in name for name in chosen(tmp_path, 20)) <= 10
    assert not any("deer" in name for name in chosen(tmp_path, 20, class_balance=0))


def test_look_alikes_come_last_and_labelled_ones_never(tmp_path):
    images = {f"stop{n}": [("car", 0.9 - n / 100)] for n in range(5)}
    write_run(tmp_path, images | {"a": [("car", 0.6)], "b": [("car", 0.1)]}, [0] * 5 + [1, 2])
    assert chosen(tmp_path, 3) == ["stop0", "a", "b"]
    excluded = Excluded(frozenset("b"), vectors=looks(1))
    assert chosen(tmp_path, 7, excluded=excluded) == chosen(tmp_path, excluded=excluded) == ["a"]


def test_relevance(tmp_path):
    write_run(
        tmp_path,
        {"far": [("car", 0.9, 0.05)], "near": [("car", 0.6, 0.5)], "deer": [("deer", 0.55)]},
    )
    assert chosen(tmp_path, 1) == ["far"]
    assert chosen(tmp_path, 1, relevance=Relevance(size_power=1)) == ["near"]
    assert chosen(tmp_path, 1, relevance=Relevance({"deer": 3})) == ["deer"]
    assert chosen(tmp_path, relevance=Relevance({"car": 0})) == ["deer"]


def test_blind_frames_get_their_share_from_all_folders(tmp_path):
    blind = {f"night/{n}": [] for n in range(50)} | {"tunnel/0": []}
    write_run(tmp_path, {f"day/{n}": [("car", 0.6)] for n in range(50)} | blind)
    for share, count in (0, 0), (0.05, 1), (0.25, 5):
        names = chosen(tmp_path, 20, empty_share=share)
        assert (len(names), len(set(names) & blind.keys())) == (20, count)
    assert "tunnel/0" in names
    assert len(chosen(tmp_path, 60)) == 60


@given(st.integers(0, 999), st.integers(1, 70))
def test_looking_at_blocks_is_exact(seed, budget):
    rng = np.random.default_rng(seed)
    values = csr_matrix(
        rng.random((60, 3)) * (rng.random((60, 3)) < 0.6) + rng.random((60, 3)) / 50
    )
    vectors = looks(20, seed)[rng.integers(20, size=60)] + looks(60, 1) * rng.random((60, 1)) * 0.6
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    expected = greedy.choose(values, vectors, budget, vectors[:2], 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(greedy, "_BLOCK", 4)
        assert greedy.choose(values, vectors, budget, vectors[:2], 1) == expected
    allowed = max_similarity(vectors, vectors[:2]) < 0.9
    assert len(set(expected)) == min(budget, allowed.sum())
    assert allowed[expected].all()


def tracked(sightings, frames=8, unread=()):
    """`sightings` are (frame, x, class, score). Returns the flagged ones and the gaps."""
    steps, xs, classes, scores = map(np.array, zip(*sorted(sightings), strict=True))
    names = [f"v#frame={n}" for n in range(frames)]
    heights = [None if n in unread else 100 for n in range(frames)]
    images = {"image_id": names, "file_name": names, "frame": range(frames), "height": heights}
    ones = np.ones(len(xs))
    objects = {"file_name": [names[n] for n in steps], "class_name": classes, "score": scores}
    objects |= {"x1": xs, "y1": 30 * ones, "x2": xs + 40, "y2": 70 * ones, "relative_size": ones}
    objects |= {"border_distance": np.minimum(xs, 260 - xs) / 300, "stronger_iou": 0 * ones}
    gaps = []
    [table] = flag_tracks([pa.table(objects)], pa.table(images | {"folder": ["v"] * frames}), gaps)
    flags = {
        x: steps[table[x].to_numpy()].tolist() for x in ("vanishes", "reappears", "changes_class")
    }
    return {x: found for x, found in flags.items() if found}, gaps[0].to_pylist()


def test_a_gap_in_a_moving_track_is_a_missed_object():
    flags, gaps = tracked([(n, 20 + 15 * n, "car", 0.9) for n in (0, 1, 2, 5, 6, 7)])
    assert flags == {"vanishes": [2], "reappears": [5]}
    assert [(x["file_name"], x["x1"]) for x in gaps] == [("v#frame=3", 65), ("v#frame=4", 80)]


def test_what_else_a_track_can_do():
    def still(frames, x=100, name="car", score=0.9):
        return [(n, x, name, score) for n in frames]

    assert tracked(still(range(4)) + still(range(4, 8), name="van")) == ({"changes_class": [4]}, [])
    assert tracked(still(range(4))) == ({"vanishes": [3]}, [])
    for harmless in (
        tracked(still(range(4), x=259)),
        tracked(still([0, 1, 4, 5], score=0.35)),
        tracked(still([0, 1, 2, 4, 5, 6, 7]), unread=[3]),
        tracked(still(range(8)) + still(range(8), x=115, name="van")),
    ):
        assert harmless == ({}, [])
