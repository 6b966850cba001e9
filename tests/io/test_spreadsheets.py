import csv

import pyarrow as pa

from cornercase.cli import main
from cornercase_d2 import write_table


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    risky = ["=1+1", "+cmd", "-x", "@SUM(A1)", "\t=1", " =1", "007", "1-2", "1e5", "TRUE"]
    plain = ['Straße, "5"', "a-b=c.jpg", "12", "/a\nb"]
    names = [*risky, *plain, "a;=1"]
    columns = {"image_id": range(len(names)), "file_name": names, "x1": [-1.5] * len(names)}
    write_table(
        tmp_path / "t", pa.table(columns | {"class_probs": [[0.25, 0.75]] * len(names)}), {}
    )
    words = ["export", str(tmp_path / "t"), "--output", str(tmp_path / "t.csv")]
    assert main(words) == main(words) == 0
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["file_name"] for row in rows] == [*(f"'{x}" for x in risky), *plain, "a;'=1"]
    assert (rows[0]["x1"], rows[0]["class_probs"]) == ("-1.5", "0.25 0.75")
    (tmp_path / "t.csv").write_text("my own")
    assert main(words) == 2
