"""Reading a survey table: one row an option, one column a group."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import cast, get_args

from spiralign.errors import InputError
from spiralign.sheets import Sheet, read_sheet
from spiralign.survey.questions import OVERALL, Question, Skipped, Split, Survey, normalised

MAX_OPTIONS = 26  # one letter each
_REQUIRED = ("id", "question", "option")
_NOT_SHARES = (*_REQUIRED, "domain", "split")

Rows = Sequence[tuple[int, list[str]]]


def _rows_by_id(sheet: Sheet) -> dict[str, Rows]:
    """A row with neither id nor wording continues the question above, as merged cells are saved."""
    id_, text, option = (cast(int, sheet.column(name)) for name in _REQUIRED)
    rows = defaultdict(list)
    spelling: dict[str, str] = {}
    current = ""
    for line, cells in sheet.rows:
        current = cells[id_] or ("" if cells[text] else current)
        for column, value in ((id_, current), (option, cells[option])):
            if not value:
                raise InputError(
                    f"{sheet.place(line, column)}: the cell is empty. Fill it or delete the row."
                )
        if cells[option].casefold() in ("total", "sum"):
            raise InputError(f"{sheet.place(line, option)}: a total is no option. Delete the row.")
        rows[spelling.setdefault(current.casefold(), current)].append((line, cells))
    return dict(rows)


def _one_value(sheet: Sheet, rows: Rows, name: str) -> str | None:
    """The value of a column that describes the whole question."""
    if (column := sheet.column(name)) is None:
        return None
    filled = [(line, cells[column]) for line, cells in rows if cells[column]]
    for line, value in filled:
        if value.casefold() != filled[0][1].casefold():
            raise InputError(
                f"{sheet.place(line, column)}: differs from row {filled[0][0]}, which has the same id. "
                "Make them equal, or give each question its own id."
            )
    return filled[0][1] if filled else None


def _shares(sheet: Sheet, rows: Rows, column: int) -> tuple[float, ...] | None:
    """A group's fractions, percentages or counts as fractions, or None if it was not asked."""
    texts = [cells[column] for _, cells in rows]
    if not any(texts):
        return None
    values = [sheet.number(line, column, cells[column]) for line, cells in rows]
    for (line, _), value in zip(rows, values, strict=True):
        if value < 0:
            raise InputError(f"{sheet.place(line, column)}: a share cannot be negative.")
    if not any(values):
        return None
    are_counts = max(values) > 1 or all(value.is_integer() for value in values)
    # Shares may fall short of the whole, since published tables leave out those who did not answer.
    if (not are_counts or any("%" in text for text in texts)) and not 0.5 <= sum(values) <= 1.05:
        raise InputError(
            f"{sheet.place(rows[0][0], column)}: this question's shares add up to {sum(values):.0%}. "
            "Look for a mistyped share, or a missing or extra option."
        )
    # Rare options may have 0.4 percent, but then the column adds up to about 100.
    if are_counts and any(0 < value < 1 for value in values) and sum(values) < 50:
        raise InputError(
            f"{sheet.place(rows[0][0], column)}: this question mixes fractions with percentages or counts. "
            "Write all its shares in one way."
        )
    return normalised(values)


def _options(sheet: Sheet, rows: Rows) -> tuple[str, ...]:
    column = cast(int, sheet.column("option"))
    seen = set()
    for line, cells in rows:
        if cells[column].casefold() in seen:
            raise InputError(f"{sheet.place(line, column)}: this question lists '{cells[column]}' twice.")
        seen.add(cells[column].casefold())
    return tuple(cells[column] for _, cells in rows)


def _split(sheet: Sheet, rows: Rows) -> Split | None:
    column = sheet.column("split")
    if column is None or not any(cells[column] for _, cells in sheet.rows):
        return None
    split = (_one_value(sheet, rows, "split") or "").casefold()
    if split not in get_args(Split):
        raise InputError(f"{sheet.place(rows[0][0], column)}: '{split}' is not train, validation or test.")
    return cast(Split, split)


def _refuse_leaks(path: Path, questions: Sequence[Question]) -> None:
    first: dict[tuple[str, ...], Question] = {}
    for question in questions:
        twin = first.setdefault(question.wording, question)
        if twin.split != question.split:
            raise InputError(
                f"{path}: '{twin.id}' ({twin.split}) and '{question.id}' ({question.split}) have the same "
                "wording and options. Put them in one split."
            )


def _share_columns(sheet: Sheet) -> dict[str, int]:
    columns = {
        OVERALL if name.casefold() == OVERALL else name: column
        for column, name in enumerate(sheet.header)
        if name.casefold() not in _NOT_SHARES
    }
    if len(columns.keys() - {OVERALL}) < 2:
        raise InputError(f"{sheet.path}: a survey table needs a column of shares for at least two groups.")
    # A column without a single number holds remarks, unless the table needs it as a group.
    numeric = {name: column for name, column in columns.items() if sheet.has_numbers(column)}
    return numeric if len(numeric.keys() - {OVERALL}) >= 2 else columns


def read_survey_table(path: Path) -> Survey:
    sheet = read_sheet(path, _REQUIRED)
    columns = _share_columns(sheet)
    groups = tuple(name for name in columns if name != OVERALL)
    questions, skipped = [], []
    for id_, rows in _rows_by_id(sheet).items():
        if not (text := _one_value(sheet, rows, "question")):
            raise InputError(f"{path}, row {rows[0][0]}: question '{id_}' has no wording.")
        options = _options(sheet, rows)
        shares = {name: found for name, column in columns.items() if (found := _shares(sheet, rows, column))}
        if not 2 <= len(options) <= MAX_OPTIONS:
            skipped.append(Skipped(id_, f"needs 2 to {MAX_OPTIONS} options, and has {len(options)}"))
        elif len(shares.keys() - {OVERALL}) < 2:
            skipped.append(Skipped(id_, "has shares for fewer than two groups"))
        else:
            domain = _one_value(sheet, rows, "domain")
            questions.append(Question(id_, text, options, shares, domain, _split(sheet, rows)))
    if not questions:
        cause = f"'{skipped[0].id}' {skipped[0].reason}" if skipped else "there are no rows under the header"
        raise InputError(f"{path} has no usable question: {cause}.")
    _refuse_leaks(path, questions)
    return Survey(path.name, groups, tuple(questions), tuple(skipped))
