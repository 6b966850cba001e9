import numpy as np
import pyarrow as pa
import pytest
from support import object_table

from cornercase.analysis.margins import margin_rows
from cornercase.analysis.verdicts import calibration_errors, reliability_rows
from cornercase.cli import main
from cornercase.decision.intervals import SPREADS
from cornercase.store.table import CORNERS, INTERVAL_COLUMNS, boxes_of, numbers, with_columns
from cornercase_d2 import DecisionFunction, write_table


def boxed_table(count, seed):
    """Each side's error has heavy tails, and grows with the side's spread and the box's size."""
    rng, table = np.random.default_rng(seed), object_table((count - 9, 9, 0, 0, count // 4), seed)
    shape = (len(table), 4)
    sizes, spreads = rng.uniform(20, 200, (len(table), 2)), np.exp(rng.normal(-4, 0.8, shape))
    boxes = np.hstack([0 * sizes, sizes]) + 50
    truth = boxes + rng.standard_t(3, shape) * spreads * np.tile(sizes, 2)
    is_fp = np.array(table["category"].to_pylist()) == "FP"
    columns = dict(zip(CORNERS + SPREADS, [*boxes.T, *spreads.T], strict=True))
    columns |= {f"gt_{x}": pa.array(y, mask=is_fp) for x, y in zip(CORNERS, truth.T, strict=True)}
    return with_columns(table, columns)


@pytest.mark.parametrize(("level", "whole_box"), [(0.5, False), (0.9, False), (0.8, True)])
def test_coverage_on_new_images(level, whole_box, tmp_path):
    DecisionFunction.fit(boxed_table(4000, 0), {}, "dt", level=level, whole_box=whole_box).save(
        tmp_path / "d"
    )
    judged = DecisionFunction.load(tmp_path / "d").judge(boxed_table(4000, 1))
    judged = judged.filter(judged["gt_x1"].is_valid())
    bounds, truth = numbers(judged, INTERVAL_COLUMNS).reshape(-1, 4, 2), boxes_of(judged, "gt_")
    inside = (bounds[..., 0] <= truth) & (truth <= bounds[..., 1])
    np.testing.assert_allclose(
        inside.all(1).mean() if whole_box else inside.mean(0), level, atol=0.03
    )


def test_they_beat_margins_that_ignore_the_spread():
    rows = margin_rows([(boxed_table(2000, 0), boxed_table(2000, 1))], 0.9)
    scores = {row["margins"]: row["interval score"] for row in rows}
    assert scores["conformal"] < 0.9 * min(scores["constant"], scores["scaled by size"])


def test_too_few_objects_give_no_intervals(tmp_path, capsys):
    write_table(tmp_path / "t", table := boxed_table(100, 0), {})
    words = ["fit", str(tmp_path / "t"), "--output", str(tmp_path / "d")]
    assert main([*words, "--level", "0.999"]) == main([*words, "--level", "90"]) == 2
    assert "too few matched objects" in capsys.readouterr().err
    assert main(words) == 0
    judged = DecisionFunction.load(tmp_path / "d").judge(table)
    assert "x1_low" in judged.column_names
    assert "x1_low" not in DecisionFunction.fit(table, {}, level=None).judge(judged).column_names


def test_the_probabilities_are_calibrated():
    def noisy(seed):
        table, rng = object_table((1500, 400, 100, 100, 2000), seed), np.random.default_rng(seed)
        names = table.column_names[3:8]
        return with_columns(
            table, {x: table[x].to_numpy() + rng.normal(0, 0.5, len(table)) for x in names}
        )

    errors = calibration_errors(
        list(reliability_rows(DecisionFunction.fit(noisy(0), {}).judge(noisy(1))))
    )
    assert max(errors.values()) < 0.04
