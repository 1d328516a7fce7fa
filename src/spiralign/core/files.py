"""Writing files whole or not at all, and tables whose text stays text."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

lazy import pandas as pd

from spiralign.core.errors import InputError

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
# Text that starts with an apostrophe gets one more, so that reading can always take one off.
_FORMULA = r"^([=+\-@\t\r'])"
TEMPORARY_FOLDERS = ".partial-spiralign-" + "[0-9a-f]" * 32
"""The glob pattern of what `temporary_folder` leaves behind if its process is killed."""


def slug(text: str) -> str:
    """Return `text` as a part of a file's name."""
    return re.sub(r"\W+", "-", text)[:48].strip("-") or "unnamed"


def checksum(path: Path) -> str:
    """Return a file's SHA-256 hash."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """Yield a new hidden folder in `parent`, and delete it afterwards."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / f".partial-spiralign-{uuid4().hex}"
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a new folder, which becomes `path` if the block succeeds."""
    with temporary_folder(path.parent) as scratch:
        yield scratch / path.name
        for written in filter(Path.is_file, scratch.rglob("*")):
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        (scratch / path.name).replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode())


def _replaced(table: pd.DataFrame, pattern: str, new: str) -> pd.DataFrame:
    """Replace `pattern` in every cell and heading. On text, `str.replace` is twenty times as fast."""
    return table.apply(
        lambda column: (column.str if column.dtype == "str" else column).replace(pattern, new, regex=True)
    ).rename(columns=lambda name: re.sub(pattern, new, name))


def as_csv(table: pd.DataFrame, header: bool = True) -> str:
    return _replaced(table, _FORMULA, r"'\1").to_csv(index=False, header=header, lineterminator="\r\n")


def write_csv_in_parts(path: Path, parts: Iterable[pd.DataFrame]) -> int:
    """Write tables with the same columns as one CSV file, holding one at a time. Returns the rows written."""
    rows = 0
    with atomic(path) as scratch, scratch.open("wb") as file:
        for number, part in enumerate(parts):
            file.write(as_csv(part, header=number == 0).encode())
            rows += len(part)
    return rows


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write CSV, or Parquet if `path` ends in .parquet."""
    with atomic(path) as scratch:
        if path.suffix == ".parquet":
            table.to_parquet(scratch, index=False)
        else:
            scratch.write_bytes(as_csv(table).encode())


def write_new_tables(tables: Mapping[Path, pd.DataFrame], overwrite: bool) -> None:
    """Write all of the tables, or none if one would replace a file with other content."""
    for path, table in tables.items():
        if not overwrite and path.exists() and path.read_bytes() != as_csv(table).encode():
            raise InputError(
                f"{path} exists, and has other content. Choose another name, or replace it with --overwrite "
                "(in Python, overwrite=True)."
            )
    for path, table in tables.items():
        write_table(path, table)


def read_table(path: Path, text_columns: Collection[str] = ()) -> pd.DataFrame:
    """Read what `write_table` wrote. `text_columns` stay text even where they look like numbers."""
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(text_columns, str),
        keep_default_na=False,
        na_values=[""],
    )
    return _replaced(table, "^'", "").fillna(dict.fromkeys(text_columns, ""))
