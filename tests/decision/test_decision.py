import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.tree import DecisionTreeClassifier
from support import object_table

from cornercase.cli import main
from cornercase.decision import CLASSIFIERS, Scores, cross_validate, paper
from cornercase.store.table import PROBABILITY_COLUMNS, category_indices, with_columns
from cornercase_d2 import (
    CRITERIA,
    DecisionFunction,
    InputError,
    feature_columns,
    read_table,
    write_table,
)

STORED = Path(__file__).parents[1] / "stored"
MADE_BY = {"weights_sha256": "abc", "INPUT.MIN_SIZE_TEST": 800, "MODEL.MC_DROPOUT.SEED": 0}


def scores(decision, table):
    return Scores.of(category_indices(table), decision.predict(feature_columns(table))[0])


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_each_classifier_learns_and_survives_its_file(classifier, tmp_path):
    decision, unseen = DecisionFunction.fit(object_table(), {}, classifier), object_table(seed=1)
    assert scores(decision, unseen).macro_f1 > 0.9
    assert not any(name.startswith("gt_") for name in decision.features)
    decision.save(tmp_path / "d")
    verdicts, probs = DecisionFunction.load(tmp_path / "d").predict(feature_columns(unseen))
    np.testing.assert_array_equal(probs, decision.predict(feature_columns(unseen))[1])
    np.testing.assert_allclose(probs.sum(1), 1)
    assert len(verdicts) == len(unseen)


def test_the_papers_classifiers_see_balanced_unscaled_criteria():
    table = object_table()
    decision = DecisionFunction.fit(table, {}, "dt")
    rows, labels = decision.model.state["rows"], decision.model.state["labels"]
    originals = table.select(CRITERIA).to_pandas().to_numpy().tolist()
    assert np.bincount(labels).tolist() == [20] * 5
    assert [category_indices(table)[originals.index(row)] for row in rows] == labels
    expected = DecisionTreeClassifier(random_state=0).fit(rows, labels).predict(originals)
    np.testing.assert_array_equal(decision.predict(feature_columns(table))[0], expected)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize("counts", [(40, 1, 0, 2, 40), (0, 0, 19, 0, 3)])
def test_categories_with_few_or_no_rows(classifier, counts):
    table = object_table(counts)
    verdicts, probs = DecisionFunction.fit(table, {}, classifier).predict(feature_columns(table))
    assert all(counts[verdict] for verdict in verdicts)
    assert not probs[:, np.array(counts) == 0].any()


def test_a_rare_category_does_not_starve_the_default():
    decision = DecisionFunction.fit(object_table((150, 30, 1, 0, 150)), {})
    assert scores(decision, object_table((50, 50, 0, 0, 50), seed=1)).weighted_f1 > 0.95


def test_a_table_too_large_for_the_gaussian_process(monkeypatch):
    monkeypatch.setattr(paper, "MAX_GPC_ROWS", 99)
    with pytest.raises(InputError, match=r"at most 99 rows.*gives 100"):
        DecisionFunction.fit(object_table(), {}, "gpc")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_scores_equal_scikit_learns(pairs):
    truth, verdicts = np.array(pairs).T
    ours = Scores.of(truth, verdicts)
    assert ours.macro_f1 == pytest.approx(metrics.f1_score(truth, verdicts, average="macro"))
    assert ours.weighted_f1 == pytest.approx(metrics.f1_score(truth, verdicts, average="weighted"))
    expected = metrics.precision_recall_fscore_support(
        truth, verdicts, labels=range(5), average=None, zero_division=0
    )
    np.testing.assert_allclose([ours.precision, ours.recall, ours.f1, ours.support], expected)


def test_cross_validation_keeps_an_image_on_one_side():
    # Each image repeats one row, whose category only memory could tell.
    table = object_table((50, 50, 0, 0, 0))
    noise = np.random.default_rng(0).permutation(table["category"].to_pylist())
    table = with_columns(table, {"category": noise, "image_id": np.arange(100)})
    result = cross_validate(pa.concat_tables([table] * 5), "dt")
    assert result.support.sum() == 500
    assert result.weighted_f1 < 0.7


@pytest.fixture
def files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_table("val.parquet", object_table(), MADE_BY)
    write_table("test.parquet", object_table(seed=1), MADE_BY | {"MODEL.MC_DROPOUT.SEED": 5})
    assert main(["fit", "val.parquet", "--output", "d.json"]) == 0
    return capsys.readouterr().out


def predict(table, *more):
    return main(["predict", table, "--decision", "d.json", "--output", "out.parquet", *more])


def test_fit_and_predict(files, capsys):
    assert predict("test.parquet") == 0
    for text in files, capsys.readouterr().out:
        assert all(part in text for part in ("weighted F1", "macro F1", "recall", "Confusion"))
        assert "flatter" not in text
    before, after = pd.read_parquet("test.parquet"), pd.read_parquet("out.parquet")
    assert list(after) == [*before, "predicted", *PROBABILITY_COLUMNS]
    assert after[list(before)].equals(before)
    assert (after.predicted == after.category).mean() > 0.9
    assert predict("out.parquet") == 0
    assert pd.read_parquet("out.parquet").equals(after)


def test_predict_says_when_it_scores_its_own_images(files, capsys):
    predict("val.parquet")
    assert "flatter" in capsys.readouterr().out
    write_table("both.parquet", pa.concat_tables([object_table(), object_table(seed=1)]), MADE_BY)
    predict("both.parquet")
    assert "without the 360 objects" in capsys.readouterr().out


@pytest.mark.parametrize("rows", [0, 7])
def test_unlabelled_and_empty_tables(files, rows):
    write_table("new.parquet", object_table().drop(["category"]).slice(0, rows), MADE_BY)
    assert predict("new.parquet") == 0
    assert pd.read_parquet("out.parquet").predicted.notna().sum() == rows
    assert main(["fit", "new.parquet", "--output", "other.json"]) == 2


@pytest.mark.parametrize(
    ("made_by", "reason"),
    [
        (MADE_BY | {"weights_sha256": "def"}, "weights_sha256 was 'abc' and is 'def'"),
        (MADE_BY | {"INPUT.MIN_SIZE_TEST": 600}, "INPUT.MIN_SIZE_TEST was 800 and is 600"),
        ({}, "don't record"),
    ],
)
def test_a_mismatch_is_refused_unless_forced(files, capsys, made_by, reason):
    write_table("other.parquet", object_table(), made_by)
    assert predict("other.parquet") == 2
    assert reason in capsys.readouterr().err
    assert not Path("out.parquet").exists()
    assert predict("other.parquet", "--force") == 0


def test_a_table_keeps_its_origin_through_pandas(files):
    pd.read_parquet("test.parquet").query("score > 0.5").to_parquet("some.parquet")
    assert read_table("some.parquet")[1]["weights_sha256"] == "abc"
    assert predict("some.parquet") == 0


def test_a_folder_of_parts(files):
    for seed in range(2):
        write_table(f"parts/{seed}.parquet", object_table(seed=seed), MADE_BY)
    assert len(read_table("parts")[0]) == 720
    write_table("parts/2.parquet", object_table(), MADE_BY | {"weights_sha256": "def"})
    with pytest.raises(InputError, match="different models"):
        read_table("parts")


def test_no_command_overwrites_its_other_input(files):
    before = [Path(name).read_bytes() for name in ("val.parquet", "d.json")]
    assert main(["fit", "val.parquet", "--output", "val.parquet"]) == 2
    assert predict("val.parquet", "--output", "d.json") == 2
    assert [Path(name).read_bytes() for name in ("val.parquet", "d.json")] == before


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"category": ["tp"] * 360}, "category column holds"),
        ({"js": [None] + [0.1] * 359}, "js is missing or infinite in row 0"),
        ({"js": ["high"] * 360}, "js must hold numbers"),
    ],
)
def test_a_bad_column_is_named(columns, message):
    with pytest.raises(InputError, match=message):
        DecisionFunction.fit(with_columns(object_table(), columns), {})


def test_a_model_without_masks():
    boxes_only = with_columns(
        object_table(), {n: pa.nulls(360, pa.float32()) for n in CRITERIA[14:]}
    )
    assert DecisionFunction.fit(boxes_only, {}, "rf").features == CRITERIA[:14]
    with pytest.raises(InputError, match="lack: mask_cx_std"):
        DecisionFunction.fit(object_table(), {}).predict(feature_columns(boxes_only))


class Trap:
    def __reduce__(self):
        return Path("ran").touch, ()


def test_bad_decision_files_are_refused_and_run_nothing(files):
    good = json.loads(Path("d.json").read_text())
    changes = [
        {"format_version": 99},
        {"features": ["score"]},
        {"model": {**good["model"], "lightgbm": "junk"}},
        {"classifier": "dt", "model": {"estimator": "os.system", "rows": [[1]], "labels": [0]}},
    ]
    contents = [pickle.dumps(Trap()), b"", b"[]", Path("d.json").read_bytes()[:500]]
    for content in contents + [json.dumps(good | change).encode() for change in changes]:
        Path("bad").write_bytes(content)
        with pytest.raises(InputError, match="bad"):
            DecisionFunction.load("bad")
    assert not Path("ran").exists()


@pytest.mark.parametrize("classifier", ["default", "dt"])
def test_stored_files_of_format_1_still_open(classifier):
    table, made_by = read_table(STORED / "objects_v1.parquet")
    decision = DecisionFunction.load(STORED / f"{classifier}_v1.json")
    assert decision.provenance == made_by == MADE_BY
    assert scores(decision, table).weighted_f1 == 1
