"""The one reader of delimited text and workbooks."""

import csv
import gzip
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from spiralign.core.errors import InputError, suggestion
from spiralign.core.names import INVISIBLE, name_key
from spiralign.core.row_damage import ColumnContents, damaged_rows
lazy from spiralign.core.workbooks import read_tabs

MAX_BYTES = 100_000_000
MAX_WORKBOOK_BYTES = 400_000_000  # unpacked: about ten million cells
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # rows
_CHECKED_TOGETHER = 500  # rows
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GUARDED = ("'=", "'+", "'-", "'@", "''")
# Full-width forms, and the signs for minus and, in Arabic, for decimals and percent.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans("−٫٪", "-.%")

NumberedRows = Iterator[tuple[int, list[str]]]


class HeaderNotFoundError(InputError):
    """No row near the top of the file names the required columns."""


class WrongEncodingError(InputError):
    """The file's bytes are not text in the expected encoding."""


@dataclass(frozen=True)
class RawSheet:
    """A table whose rows are read as they are asked for, with their spaces and line breaks kept."""

    path: Path
    separator: str  # empty for a workbook
    header: list[str]  # tidied, and empty for a column without a name
    rows: NumberedRows  # the row's number in a spreadsheet, and one cell a column; blank rows too


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str  # empty for a workbook
    header: list[str]
    rows: list[tuple[int, list[str]]]  # the row's number in the file, and one cell a column

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name_key(name): column for column, name in enumerate(self.header)}

    @cached_property
    def filled_columns(self) -> set[int]:
        """The columns in which some cell is not empty."""
        return {column for column in range(len(self.header)) if any(cells[column] for _, cells in self.rows)}

    def column(self, name: str) -> int | None:
        return self._positions.get(name_key(name))

    def cell(self, cells: Sequence[str], name: str) -> str:
        """Return a row's cell in the column `name`, which is empty if there is no such column."""
        return "" if (column := self.column(name)) is None else cells[column]

    def place(self, line: int, column: int) -> str:
        return f"{self.path}, row {line}, column '{self.header[column]}'"

    def has_numbers(self, column: int) -> bool:
        return any(_NUMBER.match(cells[column]) for _, cells in self.rows)

    def number(self, line: int, column: int, text: str) -> float:
        """Read a cell with a decimal point or comma. A percentage comes back as a fraction."""
        text = text if text.isascii() else text.translate(_NARROW)
        digits = text.removesuffix("%").strip()
        if not _NUMBER.fullmatch(digits) or not math.isfinite(value := float(digits.replace(",", "."))):
            cause = f"'{text[:60]}' is not a number" if text else "the cell is empty"
            raise InputError(f"{self.place(line, column)}: {cause}. Write a plain number such as 0.35.")
        if text.endswith("%"):
            return value / 100
        # Files separated by semicolons come from places where a point may group thousands.
        if (mark := MAYBE_THOUSANDS.fullmatch(digits)) and (mark[1] == "," or self.separator == ";"):
            raise InputError(
                f"{self.place(line, column)}: '{text}' could be {value:g} or {value * 1000:.0f}. "
                "Remove the thousands separator, or add a trailing 0 to the decimal."
            )
        return value


def tidy(cell: object) -> str:
    """Return a cell's text without stray spaces, or the apostrophe that escapes a formula."""
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(INVISIBLE)
    text = " ".join(text.split())
    return text[1:] if text.startswith(_GUARDED) else text


def open_text(path: Path, mode: str = "r", encoding: str | None = None) -> IO[str]:
    """Open UTF-8 text, through gzip if its name ends in .gz. Line breaks are written as they are given."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    if mode == "w":
        return opener(path, "wt", encoding="utf-8", newline="")
    return opener(path, "rt", encoding=encoding or "utf-8-sig")


def read_text(path: Path) -> str:
    return "".join(_text_lines(path, None, MAX_BYTES))


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(piece.count(b"\n") for piece in iter(lambda: file.read(1 << 24), b""))


def _is_header(cells: Iterable[object], required: Sequence[str]) -> bool:
    names = {name_key(tidy(cell).strip('" ')) for cell in cells}
    return names.issuperset(name_key(tidy(name).strip('" ')) for name in required)


def _find_header(lines: Iterable[str], required: Sequence[str]) -> tuple[str, int] | None:
    """Return the separator, and the number of lines above the first one that names every required column."""
    for above, line in enumerate(islice(lines, HEADER_WITHIN)):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            with suppress(csv.Error):
                quoted = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if _is_header(chain(quoted, line.split(separator)), required):
                    return separator, above
    return None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a reader's failure into a message. On a damaged file they raise errors of many classes."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {path} as {kind}: {error!s:.200}. Save or export it again.") from None


def _header_not_found(path: Path, required: Sequence[str], top: Sequence[Sequence[str]]) -> InputError:
    """Make the error, which suggests the file's names only if their row is surely no data."""
    message = f"{path}: found no header row with the columns {', '.join(required)}."
    widths = [sum(bool(cell.strip()) for cell in row) for row in top]
    if not any(widths):
        return HeaderNotFoundError(f"{message} The file is empty.")
    start = next(row for row, width in enumerate(widths) if 2 * width > max(widths))
    names, below = [tidy(cell) for cell in top[start]], ColumnContents(top[start + 1 :], len(top[start]))
    # Where no column repeats a value, a header cannot be told from a row of data.
    has_usual_values = any(any(below.looks_like_data(row[: below.width])) for row in below.rows)
    repeats_below = any(below.texts[column][cell] for column, cell in enumerate(top[start]) if cell.strip())
    if not has_usual_values or repeats_below or any(below.looks_like_data(names)):
        return HeaderNotFoundError(
            f"{message} Check the spelling, or add a first row that names the columns."
        )
    absent = next(name for name in [*required, ""] if not _is_header(names, [name]))
    hint = suggestion(absent, filter(None, names))
    return HeaderNotFoundError(f"{message} There is no column '{absent}'. {hint}")


@lru_cache(maxsize=4096, typed=True)
def _cell_text(cell: object) -> str:
    return cell if isinstance(cell, str) else tidy(cell)


def _workbook_rows(path: Path, required: Sequence[str], name: str | None, max_bytes: int) -> NumberedRows:
    """Yield the rows from the header on, of the one sheet that has that header."""
    with reading(path, "a workbook"):
        tables, first_top = {}, None
        for title, rows in read_tabs(path, name, max_bytes):
            top = list(islice(rows, HEADER_WITHIN))
            first_top = first_top or [list(map(_cell_text, row)) for row in top]
            above = next((number for number, row in enumerate(top) if _is_header(row, required)), None)
            if above is not None:
                tables[title] = enumerate(chain(top[above:], rows), above + 1)
        if not tables:
            raise _header_not_found(path, required, first_top or [])
        if len(tables) > 1:
            raise InputError(
                f"{path}: the sheets {', '.join(map(repr, tables))} each have the columns "
                f"{', '.join(required)}. Save the one you mean as a file of its own, or hide the others."
            )
        for number, row in tables.popitem()[1]:
            yield number, list(map(_cell_text, row))


def _text_lines(path: Path, encoding: str | None, max_bytes: int) -> Iterator[str]:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes // 10**6:,} MB.")
        with open_text(path, encoding=encoding) as file:
            yield from file
    except UnicodeError:
        raise WrongEncodingError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8 (in Excel: 'CSV UTF-8')."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _parsed_rows(path: Path, lines: Iterable[str], separator: str, first_row: int) -> NumberedRows:
    """Parse strictly, since a lenient parser lets a stray quote swallow the rows below it."""
    space_after_quote = re.compile(rf'(?<!")" +(?={re.escape(separator)}|$)')
    lines = (space_after_quote.sub('"', line) if '" ' in line else line for line in lines)
    number = first_row
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            yield number, cells
            number += 1
    except csv.Error as error:
        raise InputError(f"{path}, row {number}: {error}. Is a quote left open, or not doubled?") from None


def _undamaged_rows(path: Path, rows: NumberedRows, width: int, separator: str) -> NumberedRows:
    earlier: list[tuple[int, list[str]]] = []
    while block := list(islice(rows, _CHECKED_TOGETHER)):
        # A short last block has too few rows to compare with.
        sample = block if len(block) == _CHECKED_TOGETHER else earlier + block
        if damage := next(damaged_rows(sample, width, separator), None):
            raise InputError(f"{path}, row {damage[0]}: {damage[1]}")
        yield from block
        earlier = block


def under_no_name(place: str, separator: str) -> InputError:
    quotes = f", or put quotes around text that contains {separator!r}" if separator else ""
    return InputError(f"{place} stands under no column name. Name its column{quotes}.")


def _padded_rows(path: Path, rows: NumberedRows, width: int, separator: str) -> NumberedRows:
    for number, cells in rows:
        if stray := next(filter(None, map(tidy, cells[width:])), None):
            # Text may be a respondent's own words.
            shown = f"'{stray}'" if _NUMBER.fullmatch(stray) and len(stray) <= 6 else "a value"
            raise under_no_name(f"{path}, row {number}: {shown}", separator)
        yield number, cells if len(cells) == width else cells[:width] + [""] * (width - len(cells))


def open_sheet(
    path: Path,
    required: Sequence[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    max_bytes: int | None = None,
) -> RawSheet:
    """Open the table under the header that names the `required` columns.

    Reading its rows raises `InputError` at a stray quote, a shifted row or a value beyond the header.
    """
    if path.suffix.lower() in WORKBOOKS:
        separator, rows = "", _workbook_rows(path, required, sheet, max_bytes or MAX_WORKBOOK_BYTES)
    else:
        lines = _text_lines(path, encoding, max_bytes or MAX_BYTES)
        top = list(islice(lines, HEADER_WITHIN))
        if not (header_place := _find_header(top, required)):
            separator = max(SEPARATORS, key="".join(top).count)
            cells = [[cell.strip('"\n') for cell in line.split(separator)] for line in top]
            raise _header_not_found(path, required, cells)
        separator, above = header_place
        rows = _parsed_rows(path, chain(top[above:], lines), separator, above + 1)
    header = [tidy(cell) for cell in next(rows)[1]]
    if separator:
        rows = _undamaged_rows(path, rows, len(header), separator)
    return RawSheet(path, separator, header, _padded_rows(path, rows, len(header), separator))


def read_sheet(path: Path | str, required: Sequence[str]) -> Sheet:
    """Read the tidied cells under the header that names the `required` columns, leaving out blank rows."""
    raw = open_sheet(Path(path), required)
    named = [column for column, name in enumerate(raw.header) if name]
    keys = [name_key(raw.header[column]) for column in named]
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise InputError(f"{path}: the header names the column '{repeated[0]}' twice. Rename one.")
    # Unnamed columns before the first named one hold an exported row index.
    unnamed = [column for column in range(named[0], len(raw.header)) if not raw.header[column]]
    rows = []
    for number, record in raw.rows:
        cells = list(map(tidy, record))
        if stray := next((cells[column] for column in unnamed if cells[column]), None):
            raise under_no_name(f"{path}, row {number}: '{stray[:60]}'", raw.separator)
        kept = [cells[column] for column in named]
        repeats_header = all(name_key(cell) == key for cell, key in zip(kept, keys, strict=True))
        if any(kept) and not repeats_header:
            rows.append((number, kept))
    return Sheet(raw.path, raw.separator, [raw.header[column] for column in named], rows)
