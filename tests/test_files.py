import csv
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiralign.core.files import atomic, read_table, write_csv_in_parts, write_table

texts = st.text(st.sampled_from("=+-@'\t\r\n ,\"aé1")) | st.sampled_from(["None", "NA", "007", "True"])


@given(cells=st.lists(texts, min_size=1, max_size=6))
def test_text_is_no_formula_in_a_spreadsheet_and_reads_back_unchanged(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    table = pd.DataFrame({"reply": cells, "gap": -0.1})
    write_table(path, table)
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert not any(row["reply"].startswith(tuple("=+-@\t\r")) for row in rows)
    assert {row["gap"] for row in rows} == {"-0.1"}
    pd.testing.assert_frame_equal(read_table(path, ["reply"]), table)


def test_a_table_written_in_parts_is_the_same_file_as_one_written_whole(tmp_path):
    table = pd.DataFrame({"reply": ["=1", "a, b", 'two\n"lines"', "é", ""], "repeat": range(5)})
    write_table(tmp_path / "whole.csv", table)
    assert write_csv_in_parts(tmp_path / "parts.csv", [table[:2], table[2:3], table[3:]]) == 5
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "result") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result", "old")]


@pytest.mark.parametrize(
    "arguments", [["--help"], ["survey", "show", "practice"], ["run", "demo", "--dry-run"]]
)
def test_light_commands_load_no_heavy_library_and_write_nothing(arguments, tmp_path):
    script = (
        "import sys, spiralign.cli\n"
        f"spiralign.cli.app({arguments!r}, standalone_mode=False)\n"
        "sys.exit(', '.join({'torch', 'numba', 'matplotlib'} & set(sys.modules)) or None)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert not list(tmp_path.iterdir())
