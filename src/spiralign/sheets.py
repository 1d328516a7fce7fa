"""Reading a delimited table as people really save one."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spiralign.errors import InputError

MAX_BYTES = 100_000_000
_HEADER_WITHIN = 50  # rows
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str
    header: list[str]
    rows: list[tuple[int, list[str]]]  # the row's number in the file, and one cell a column

    def column(self, name: str) -> int | None:
        names = [cell.casefold() for cell in self.header]
        return names.index(name.casefold()) if name.casefold() in names else None

    def place(self, line: int, column: int) -> str:
        return f"{self.path}, row {line}, column '{self.header[column]}'"

    def has_numbers(self, column: int) -> bool:
        return any(_NUMBER.match(cells[column]) for _, cells in self.rows)

    def number(self, line: int, column: int, text: str) -> float:
        """Read a cell with a decimal point or comma. A percentage comes back as a fraction."""
        digits = text.removesuffix("%").strip().replace("−", "-")
        if not _NUMBER.fullmatch(digits) or not math.isfinite(value := float(digits.replace(",", "."))):
            found = f"'{text[:60]}' is not a number" if text else "the cell is empty"
            raise InputError(f"{self.place(line, column)}: {found}. Write a plain number such as 0.35.")
        if text.endswith("%"):
            return value / 100
        # Files separated by semicolons come from places where a point may group thousands.
        if (mark := _MAYBE_THOUSANDS.fullmatch(digits)) and (mark[1] == "," or self.separator == ";"):
            raise InputError(
                f"{self.place(line, column)}: '{text}' could be {value:g} or {value * 1000:.0f}. "
                "Remove the thousands separator, or add a trailing 0 to the decimal."
            )
        return value


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8').") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _find_header(text: str, required: Sequence[str]) -> tuple[str, int] | None:
    """The separator, and the number of lines above the first one that names every required column."""
    for above, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]):
        for separator in ",;\t|":
            names = {cell.strip().strip('"').strip().casefold() for cell in line.split(separator)}
            if names.issuperset(name.casefold() for name in required):
                return separator, above
    return None


def read_sheet(path: Path | str, required: Sequence[str]) -> Sheet:
    """Read the table under the header that names the `required` columns, leaving out blank rows."""
    path = Path(path)
    text = unicodedata.normalize("NFC", read_text(path))
    if not (found := _find_header(text, required)):
        raise InputError(f"{path}: found no header row with the columns {', '.join(required)}.")
    separator, above = found
    reader = csv.reader(io.StringIO(text.split("\n", above)[-1]), delimiter=separator, skipinitialspace=True)
    try:
        records = [
            (line, [" ".join(cell.split()) for cell in row]) for line, row in enumerate(reader, above + 1)
        ]
    except csv.Error as error:
        raise InputError(f"{path}, line {above + reader.line_num}: {error}. Is a quote left open?") from None

    header = records[0][1]
    named = [column for column, name in enumerate(header) if name]
    names = [header[column].casefold() for column in named]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path}: the header names the column '{repeated[0]}' twice. Rename one.")
    rows = []
    for line, cells in records[1:]:
        cells += [""] * (len(header) - len(cells))
        # Unnamed columns before the first named one hold an exported row index.
        for column in range(named[0], len(cells)):
            if cells[column] and (column >= len(header) or not header[column]):
                raise InputError(
                    f"{path}, row {line}: '{cells[column][:60]}' stands under no column name. "
                    f"Name its column, or put quotes around text that contains {separator!r}."
                )
        kept = [cells[column] for column in named]
        if any(kept) and [cell.casefold() for cell in kept] != names:
            rows.append((line, kept))
    return Sheet(path, separator, [header[column] for column in named], rows)
