"""Time `spiralign survey import` and take its peak memory, on invented respondents.

    python benchmarks/importing.py FOLDER --respondents 100000 --items 500

The files are written to FOLDER once and reused. `--make-only` writes them and measures nothing.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import time
from multiprocessing import get_context
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

LABELS = {1: "Strongly agree", 2: "Agree", 3: "Disagree", 4: "Strongly disagree", 9: "Don't know"}
PARTIES = {1: "Blue", 2: "Red", 3: "Green"}
FORMATS = ("csv", "labels.csv", "sav", "dta", "parquet", "xlsx")


def write_workbook(path: Path, table) -> None:
    """openpyxl writes the header. It is too slow for the rows, which are added as Excel writes them."""
    from openpyxl.utils import get_column_letter

    table[:0].to_excel(header := io.BytesIO(), index=False)
    cells = (f'<c r="{get_column_letter(n)}{{0}}"><v>{{{n}}}</v></c>' for n in range(1, table.shape[1] + 1))
    line = '<row r="{0}">' + "".join(cells) + "</row>"
    with ZipFile(header) as empty, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as full:
        for name in empty.namelist():
            before, end, after = empty.read(name).partition(b"</sheetData>")
            with full.open(name, "w", force_zip64=bool(end)) as member:
                member.write(before)
                for number, row in enumerate(table.itertuples(index=False, name=None) if end else (), 2):
                    member.write(line.format(number, *row).encode())
                member.write(end + after)


def make(path: Path, respondents: int, items: int) -> None:
    import numpy as np
    import pandas as pd
    import pyreadstat

    random = np.random.default_rng(0)
    codes = np.array(list(LABELS), np.int8)
    answers = {f"q{n}": codes[random.integers(0, len(codes), respondents)] for n in range(items)}
    party, weight = random.integers(1, 4, respondents), random.lognormal(0, 0.5, respondents)
    table = pd.DataFrame({"respid": np.arange(respondents), "party": party, "weight": weight, **answers})
    labels = {"party": PARTIES, **dict.fromkeys(answers, LABELS)}
    wording = {name: f"Do you agree with statement {name}?" for name in answers}
    if path.name.endswith("labels.csv"):
        table = table.assign(**{name: table[name].astype("category").map(labels[name]) for name in labels})
    if path.suffix == ".sav":
        pyreadstat.write_sav(
            table, path, column_labels=wording, variable_value_labels=labels, row_compress=True
        )
    elif path.suffix == ".dta":
        table.to_stata(path, write_index=False, variable_labels=wording, value_labels=labels, version=118)
    elif path.suffix == ".xlsx":
        write_workbook(path, table)
    else:
        {".csv": table.to_csv, ".parquet": table.to_parquet}[path.suffix](path, index=False)


def measure(code: str, *arguments: object, exits: tuple[int, ...] = (0,)) -> tuple[float, float, bytes]:
    """Seconds, peak GiB and output of Python code in a new process."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)], stdout=subprocess.PIPE
    ) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) not in exits:
        raise RuntimeError(f"{arguments} exited with {code}")
    return (
        time.perf_counter() - start,
        usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20),
        printed,
    )


def ensure(path: Path, make, *arguments: object) -> None:
    """Make a missing file in a process of its own, since a child's peak memory starts from its parent's."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        maker = get_context("spawn").Process(target=make, args=(path, *arguments))
        maker.start()
        maker.join()
        if maker.exitcode:
            raise RuntimeError(f"Writing {path} failed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--respondents", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=500)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--make-only", action="store_true")
    given = parser.parse_args()
    for kind in given.formats:
        path = given.folder / f"{given.respondents}x{given.items}.{kind}"
        ensure(path, make, given.respondents, given.items)
        if not given.make_only:
            command = ["survey", "import", path, "--group", "party", "--weight", "weight", "--json"]
            command += ["--out", path.with_name("out.csv"), "--overwrite"]
            seconds, peak, printed = measure("from spiralign.cli import main; main()", *command)
            questions = len(json.loads(printed)["questions"])
            size = path.stat().st_size / 10**6
            print(f"{path.name:24} {size:5.0f} MB {seconds:5.1f} s {peak:5.2f} GiB {questions} questions")


if __name__ == "__main__":
    main()
