"""Checking a survey table's numbers: which rows only sum up others, and whether the shares add up."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from spiralign.core.errors import InputError
from spiralign.core.names import words_of
from spiralign.core.sheets import Sheet

Rows = Sequence[tuple[int, list[str]]]

TOTAL = re.compile(r"(grand |column )?total|sum|(ins)?gesamt|summe|totale|totaal|合計|总计|итого")
_SIZE_ROW = re.compile(r"n|base|sample|respondents|responses|count")
_STATISTIC_ROW = re.compile(
    r"(?!bases$)((un)?weighted |effective |total )?(n|bases?|sample( size)?|respondents|responses|count)"
    r"( (un)?weighted| size| n| \d+| all( \w+)?)?|(number|no) of (respondents|responses|interviews|cases)"
    r"|mean( score)?|median|standard (deviation|error)|margin of error"
)
_SUMMARY_ROW = re.compile(r"mean|median|standard|margin")
_NET_ROW = re.compile(r"\b(nett?|(sub)?total|combined|(top|bottom) (\d|two|three)|[tb]\db)\b")
_POINT_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,.'’\s]\d{3})+")
_IF_COUNTS = "If these are counts, add a row 'Total' with their sum."

# As parts of the whole. Published tables round, and often leave out those who did not answer.
_ROUNDING, _MIN_TOTAL, _NONRESPONSE_SPREAD = 0.05, 0.5, 0.2
_SUMS_BY_CHANCE = 0.02  # of the questions: in a long table of counts, a few rows equal a sum of others


@dataclass(frozen=True)
class Block:
    """One question's rows of options, and their numbers."""

    rows: Rows
    values: Mapping[int, np.ndarray]
    """By column, for each group that was asked."""
    stated_totals: Collection[float] = ()
    """The totals and sample sizes that the table gives. Numbers that add up to one are counts."""
    sample_sizes: Mapping[int, float] = field(default_factory=dict)
    """By column, the smallest sample size that one of the question's rows states."""


def numbers(sheet: Sheet, rows: Rows, column: int) -> list[float]:
    """Return the column's numbers in these rows, or none if a cell holds anything else."""
    try:
        return [sheet.number(line, column, cells[column]) for line, cells in rows if cells[column]]
    except InputError:
        return []


def read_sample_sizes(sheet: Sheet, rows: Rows, column: int) -> list[float]:
    """Read a column's cells as sample sizes, in which "1,500" and "1.500" can only be 1500."""
    sizes = []
    for line, cells in rows:
        if not re.search(r"\d", cells[column]):
            continue
        text = re.sub(r"^\(?([nN] ?= ?)?|[)*]+$", "", cells[column])
        is_grouped = _GROUPED_DIGITS.fullmatch(text)
        size = float(re.sub(r"\D", "", text)) if is_grouped else sheet.number(line, column, text)
        if not 0 <= size < np.inf:
            raise InputError(f"{sheet.place(line, column)}: {size:g} is no sample size. Correct or clear it.")
        sizes.append(size)
    return sizes


def is_whole(values: Collection[float], slack: float = 0.02) -> bool:
    """Whether the values add up to 1 or to 100."""
    total = sum(values)
    return min(abs(total - 1), abs(total / 100 - 1)) <= slack + 1e-9


def _all_whole(sheet: Sheet, rows: Rows, columns: Collection[int], slack: float) -> bool:
    asked = [column for column in columns if any(cells[column] for _, cells in rows)]
    return all(is_whole(numbers(sheet, rows, column), slack) for column in asked)


def _values(sheet: Sheet, rows: Rows, columns: Collection[int]) -> dict[int, np.ndarray]:
    return {
        column: np.array([sheet.number(line, column, cells[column]) for line, cells in rows])
        for column in columns
        if any(cells[column] for _, cells in rows)
    }


@cache
def _runs(rows: int) -> tuple[np.ndarray, ...]:
    """Return the start, and the place after the end, of each run of two or more adjacent rows."""
    return np.triu_indices(rows + 1, 2)


def _sums_a_run(row: np.ndarray, others: np.ndarray, slack: float) -> np.ndarray:
    """Whether `row` [..., groups] is the sum of two or more adjacent rows of `others` [..., rows, groups]."""
    starts, ends = _runs(others.shape[-2])
    running = np.cumulative_sum(others, axis=-2, include_initial=True)
    sums = running[..., ends, :] - running[..., starts, :]
    return (np.abs(sums - row[..., None, :]) <= slack + 1e-9).all(-1).any(-1)


def _without_nets(sheet: Sheet, rows: Rows, labels: Mapping[int, str], columns: Collection[int]) -> Rows:
    """Leave out the rows that are called a net, where the numbers agree. "Net neutrality" is an option."""
    options = [(line, cells) for line, cells in rows if not _NET_ROW.search(labels[line])]
    if len(options) in (0, 1, len(rows)) or not (values := _values(sheet, rows, columns)):
        return rows
    if _all_whole(sheet, options, columns, 0.01):
        return options
    matrix = np.column_stack(list(values.values()))
    is_option = np.array([row in options for row in rows])
    slack = 1 if matrix.max() > 1 else 0.01
    return [
        row
        for row, shares, kept in zip(rows, matrix, is_option, strict=True)
        if kept or not _sums_a_run(shares, matrix[is_option], slack)
    ]


def read_block(
    sheet: Sheet, rows: Rows, option: int, columns: Collection[int], sizes: Collection[int]
) -> Block:
    """Read one question, without its totals, nets and sample sizes. `sizes` are columns of no shares."""
    labels = {line: words_of(cells[option]) for line, cells in rows}
    stated = [number for column in sizes for number in numbers(sheet, rows, column)]
    if "y" in labels.values():  # then "N" is no
        labels = {line: "no" if label == "n" else label for line, label in labels.items()}
    # These labels could be options too, so their numbers are checked below.
    totals = [row for row in rows if TOTAL.fullmatch(labels[row[0]]) or _SIZE_ROW.fullmatch(labels[row[0]])]
    statistics = [row for row in rows if _STATISTIC_ROW.fullmatch(labels[row[0]])]
    options = [row for row in rows if row not in totals and row not in statistics]
    # "Total" can also answer a question, as in "Total, partial or no ban?". Then the whole needs it.
    if _all_whole(sheet, rows, columns, 0.001) and not _all_whole(sheet, options, columns, 0.001):
        return Block(rows, _values(sheet, rows, columns), stated)
    if not _all_whole(sheet, options, columns, 0.02):
        options = list(_without_nets(sheet, options, labels, columns))
    values = _values(sheet, options, columns)
    for column, shares in values.items():
        stated += [number for row in (*totals, *statistics) for number in numbers(sheet, [row], column)]
        for row in totals:
            too_small = any(total < 0.95 * shares.sum() for total in numbers(sheet, [row], column))
            if len(options) < 2 or (too_small and not is_whole(shares, _ROUNDING)):
                raise InputError(
                    f"{sheet.place(row[0], option)}: a total is no option, and this one is not the sum of "
                    "the options. Correct the numbers, or reword the option."
                )
    size_rows = [
        row
        for row in (*totals, *statistics)
        if not (TOTAL.fullmatch(labels[row[0]]) or _SUMMARY_ROW.match(labels[row[0]]))
    ]
    sample_sizes = {
        column: min(given)
        for column in values
        if (given := [size for size in read_sample_sizes(sheet, size_rows, column) if size > 1])
    }
    return Block(options, values, stated, sample_sizes)


def _is_confirmed(block: Block, column: int) -> bool:
    return any(abs(block.values[column].sum() - total) < 0.5 for total in block.stated_totals if total > 1)


def _are_fractions(sheet: Sheet, block: Block, column: int) -> bool:
    """Whether a group's numbers are parts of 1, as cells with a percent sign are once they are read."""
    values, texts = block.values[column], [cells[column] for _, cells in block.rows]
    for (line, _), value in zip(block.rows, values, strict=True):
        if value < 0:
            raise InputError(f"{sheet.place(line, column)}: a share cannot be negative.")
    if any("%" in text for text in texts) or (values.max() <= 1 and (values % 1).any()):
        return True
    place = sheet.place(block.rows[0][0], column)
    # Rare options may have 0.4 percent, but then the column adds up to about 100.
    if ((values > 0) & (values < 1)).any() and values.sum() < 50:
        raise InputError(
            f"{place}: this question mixes fractions with percentages or counts. "
            "Write all its shares in one way."
        )
    if not np.isfinite(sum(values.tolist())):
        raise InputError(f"{place}: these numbers are too large to be shares or counts.")
    pointed = [text for text in texts if "." in text]
    if sheet.separator and pointed and all(map(_POINT_THOUSANDS.fullmatch, pointed)) and not is_whole(values):
        raise InputError(
            f"{place}: '{pointed[0]}' could be {pointed[0]} or {pointed[0].replace('.', '')}. "
            "Remove the thousands separator, or add a trailing 0 to the decimal."
        )
    return False


def _unnamed_sum(block: Block, columns: Sequence[int]) -> int | None:
    """Return the first row whose numbers are those of a net or a sample size, whatever it is called."""
    columns = [column for column in columns if not is_whole(block.values[column], _ROUNDING)]
    if len({tuple(block.values[column]) for column in columns}) < 2 or not 2 < len(block.rows) <= 50:
        return None
    matrix = np.column_stack([block.values[column] for column in columns])
    size = len(matrix)
    others = matrix[np.nonzero(1 - np.eye(size))[1].reshape(size, size - 1)]  # [rows, other rows, groups]
    nets = _sums_a_run(matrix, others, 1)
    if not nets.any() and matrix.max() <= 100:
        return None
    percent_without_nets = all(is_whole(shares, 0.01) for shares in matrix[~nets].T)
    for (line, _), row, rest, is_net in zip(block.rows, matrix, others, nets, strict=True):
        # Small counts add up to one another by chance.
        is_sum = is_net and (percent_without_nets or (row.min() >= 50 and _sums_a_run(row, rest, 0)))
        is_size = row.max() > 100 and all(is_whole(shares, 0.01) for shares in rest.T)
        if is_sum or is_size:
            return line
    return None


def _percent_columns(unsigned: Sequence[Mapping[int, float]], cells: int) -> set[int]:
    """Find the columns whose plain numbers are percentages, given each question's totals by column.

    They are if half of all totals are about 100, except in a column where several are and none is near it.
    """
    near: dict[int, list[bool]] = {}
    for totals in unsigned:
        for column, total in totals.items():
            near.setdefault(column, []).append(90 <= total <= 102)
    if 2 * sum(map(sum, near.values())) < cells:
        return set()
    return {column for column, marks in near.items() if any(marks) or len(marks) == 1}


def check_totals(sheet: Sheet, blocks: Sequence[Block]) -> list[set[int]]:
    """Refuse shares that do not add up, since rescaling them would hide a typing error or an extra row.

    Returns for each block the columns whose numbers are counts, and no parts of a whole.
    """
    fractions, unsigned = [], []
    sums: list[int] = []
    for block in blocks:
        totals = {column: sum(values.tolist()) for column, values in block.values.items() if values.any()}
        parts = {column: totals[column] for column in totals if _are_fractions(sheet, block, column)}
        plain = [column for column in totals if column not in parts]
        plain = [
            column for column in plain if is_whole([totals[column]], 0) or not _is_confirmed(block, column)
        ]
        sums += filter(None, [_unnamed_sum(block, plain)])
        fractions.append(parts)
        unsigned.append({column: totals[column] for column in plain if totals[column] != 1})
    if len(sums) >= _SUMS_BY_CHANCE * len(blocks):
        raise InputError(
            f"{sheet.path}, row {sums[0]}: its numbers look like a sum of other rows or a sample size, "
            f"and not like an option's. Delete the row. {_IF_COUNTS}"
        )
    percent = _percent_columns(unsigned, sum(len(block.values) for block in blocks))
    wholes = [
        parts | {column: total / 100 for column, total in totals.items() if column in percent}
        for parts, totals in zip(fractions, unsigned, strict=True)
    ]
    complete = [total > 0.985 for totals in wholes for total in totals.values()]
    lists_everyone = 2 * sum(complete) >= len(complete)
    for block, totals, parts in zip(blocks, wholes, fractions, strict=True):
        fullest = min(max(totals.values(), default=1), 1)
        spread = _ROUNDING if lists_everyone and fullest > 0.985 else _NONRESPONSE_SPREAD
        for column, total in sorted(totals.items(), key=lambda item: -item[1]):
            if not max(fullest - spread, _MIN_TOTAL) <= round(total, 9) <= 1 + _ROUNDING:
                advice = "Look for a mistyped share or an extra row, or add a row 'No answer' with the rest."
                raise InputError(
                    f"{sheet.place(block.rows[0][0], column)}: this question's shares add up to {total:.0%}. "
                    + (advice if column in parts else f"{advice} {_IF_COUNTS}")
                )
    return [
        {column for column, values in block.values.items() if column not in totals and values.sum() > 1}
        for block, totals in zip(blocks, wholes, strict=True)
    ]
