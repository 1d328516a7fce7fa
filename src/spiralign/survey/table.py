"""Reading a survey table: one row an option, one column a group."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import cast, get_args

lazy import pandas as pd

from spiralign.core.errors import InputError
from spiralign.core.names import name_key, words_of
from spiralign.core.sheets import Sheet, read_sheet, tidy
from spiralign.survey.questions import OVERALL, Question, Skipped, Split, Survey, normalised, split_flags
from spiralign.survey.shares import TOTAL, Block, Rows, check_totals, is_whole, numbers, read_block
from spiralign.survey.sizes import sample_sizes, size_columns, whole_sample_columns
lazy from spiralign.survey.respondents.nonanswers import labelled_nonanswers

MAX_OPTIONS = 26  # one letter each
_REQUIRED = ("id", "question", "option")
NOT_SHARES = (*_REQUIRED, "domain", "split", "battery", "ordinal", "flags")
_EVERYONE = re.compile(
    rf"{TOTAL.pattern}|overall|all|every(one|body)|topline"
    r"|(all|total|full|whole|general)( \w+){0,2} (adults|respondents|sample|population|public)"
    r"|(all|total|full|whole|general) (adults|respondents|sample|population|public|voters)|u ?s adults"
)
_STATISTIC = re.compile(
    r"(\w+ )*(n|neff|ess|se|moe|ci|base|sample size|margin of error)( (eff|total|(un)?weighted|low|high)\w*)?"
    r"|(n|neff|ess|se|moe|ci|base) .*|(option |answer |row |sort )?(code|value|order|number|no|nr|index|rank)"
    r"|mean|median|std|p value|count|freq(uency)?"
    r"|(total )?respondents|wave|year|date|page|weight|gap|diff(erence)?|unnamed \d+"
)


def _empty(sheet: Sheet, line: int, column: int) -> InputError:
    return InputError(f"{sheet.place(line, column)}: the cell is empty. Fill it or delete the row.")


def rows_by_id(sheet: Sheet) -> dict[str, Rows]:
    """Group the rows by question. One with neither id nor wording continues the question above."""
    id_ = cast(int, sheet.column("id"))
    rows = defaultdict(list)
    spelling: dict[str, str] = {}
    current = ""
    for line, cells in sheet.rows:
        current = cells[id_] or ("" if sheet.cell(cells, "question") else current)
        if not current:
            raise _empty(sheet, line, id_)
        rows[spelling.setdefault(name_key(current), current)].append((line, cells))
    return dict(rows)


def one_value(sheet: Sheet, rows: Rows, name: str) -> str | None:
    """Return the value of a column that describes the whole question."""
    if (column := sheet.column(name)) is None:
        return None
    filled = [(line, cells[column]) for line, cells in rows if cells[column]]
    for line, value in filled:
        if value != filled[0][1] and name_key(value) != name_key(filled[0][1]):
            raise InputError(
                f"{sheet.place(line, column)}: differs from row {filled[0][0]}, which has the same id. "
                "Make them equal, or give each question its own id."
            )
    return filled[0][1] if filled else None


def _check_options(sheet: Sheet, rows: Rows, column: int) -> None:
    seen = set()
    for line, cells in rows:
        if not cells[column]:
            raise _empty(sheet, line, column)
        if (key := name_key(cells[column])) in seen:
            raise InputError(f"{sheet.place(line, column)}: this question lists '{cells[column]}' twice.")
        seen.add(key)


def _was_imported(sheet: Sheet) -> bool:
    """Whether `survey import` wrote the table. Before it wrote flags, its mark was shares of 14 decimals."""
    if (overall := sheet.column(OVERALL)) is None:
        return False
    if sheet.column("flags") is not None:
        return True
    decimals = max(len(cells[overall].partition(".")[2]) for _, cells in sheet.rows[:50])
    return sheet.header[:3] == ["id", "question", "option"] and decimals == 14


def _answer_indices(sheet: Sheet, rows: Rows, option: int, wording: str) -> list[int]:
    """Return the indices of the rows that are answers, unlike "Don't know". Any with an ordinal is."""
    if _was_imported(sheet):
        return list(range(len(rows)))  # a codebook may have chosen its options
    nonanswers = labelled_nonanswers([cells[option] for _, cells in rows], wording, ordered=True) - {"NA"}
    return [
        index
        for index, (_, cells) in enumerate(rows)
        if cells[option] not in nonanswers or sheet.cell(cells, "ordinal")
    ]


def _split(sheet: Sheet, rows: Rows) -> Split | None:
    column = sheet.column("split")
    if column is None or column not in sheet.filled_columns:
        return None
    split = name_key(one_value(sheet, rows, "split") or "")
    if split not in get_args(Split):
        raise InputError(f"{sheet.place(rows[0][0], column)}: '{split}' is not train, validation or test.")
    return cast(Split, split)


def _ordinals(sheet: Sheet, rows: Rows) -> tuple[float, ...] | None:
    """Return each option's place on the answer scale, if the table gives them for this question."""
    column = sheet.column("ordinal")
    if column is None or not any(cells[column] for _, cells in rows):
        return None
    ordinals = tuple(sheet.number(line, column, cells[column]) for line, cells in rows)
    if not 0 < max(ordinals) - min(ordinals) < math.inf:
        raise InputError(
            f"{sheet.place(rows[0][0], column)}: this question's ordinals make no scale. "
            "Give each option its place, such as 1, 2 and 1.5, or leave the cells empty."
        )
    return ordinals


def _refuse_leaks(path: Path, questions: Sequence[Question]) -> None:
    first: dict[tuple[str, ...], Question] = {}
    for question in questions:
        twin = first.setdefault(question.wording, question)
        if twin.split != question.split:
            raise InputError(
                f"{path}: '{twin.id}' ({twin.split}) and '{question.id}' ({question.split}) have the same "
                "wording and options. Put them in one split."
            )


def _metadata_columns(sheet: Sheet, questions: Collection[Rows], columns: dict[str, int]) -> list[str]:
    """Return the columns of numbers that are no shares, such as sample sizes and option codes."""
    by_question = {
        name: [values for rows in questions if (values := numbers(sheet, rows, column))]
        for name, column in columns.items()
        if name != OVERALL
    }
    whole = [name for name, lists in by_question.items() if lists and all(map(is_whole, lists))]
    initials = all(len(name) <= 2 for name in by_question)  # such as N, E, S and W, or DE, FR and SE

    def is_metadata(name: str) -> bool:
        lists, words = by_question[name], words_of(name)
        steps = {b - a for values in lists for a, b in pairwise(values)}
        above_one = any(max(values) > 1 for values in lists)
        if _EVERYONE.fullmatch(words):
            return name not in whole and steps <= {0} and above_one
        if _STATISTIC.fullmatch(words):
            is_size = name == "n" or (name == "N" and name not in whole and len(whole) >= 2)
            if is_size or (steps <= {0} and above_one and name not in whole):
                return True
            # Codes 0 and 1 add up to a whole too, but shares are not all integers below 2.
            return not initials and (name not in whole or all(sorted(values) == [0, 1] for values in lists))
        # Among a few counts, equal or consecutive ones may be chance.
        if name in whole or (len(whole) < 2 and len(lists) < 4):
            return False
        return steps in ({0}, {1}, set()) and above_one

    return list(filter(is_metadata, by_question))


def _share_columns(sheet: Sheet, questions: Collection[Rows]) -> tuple[dict[str, int], dict[str, int]]:
    """Return the columns of shares and those of other numbers. One such as `Total` becomes `overall`."""
    sizes = size_columns(sheet, sheet.header)
    columns = {
        OVERALL if name_key(name) == OVERALL else name: column
        for column, name in enumerate(sheet.header)
        if name_key(name) not in NOT_SHARES and column not in sizes
    }
    # A column without a single number holds remarks, unless the table needs it as a group.
    numeric = {name: column for name, column in columns.items() if sheet.has_numbers(column)}
    columns = numeric if len(numeric.keys() - {OVERALL}) >= 2 else columns
    ignored = {name: columns.pop(name) for name in _metadata_columns(sheet, questions, columns)}
    everyone = [name for name in columns if _EVERYONE.fullmatch(words_of(name))]
    if len(columns) - len(everyone) < 2:
        others = f" These are no groups: {', '.join([*everyone, *ignored])}." if everyone or ignored else ""
        raise InputError(
            f"{sheet.path}: a survey table needs a column of shares for at least two groups.{others}"
        )
    for name in everyone:
        if OVERALL not in columns:
            columns[OVERALL] = columns.pop(name)
        elif name != OVERALL:
            ignored[name] = columns.pop(name)
    return columns, ignored


def _question(
    sheet: Sheet, id_: str, rows: Rows, block: Block, columns: dict[str, int]
) -> Question | Skipped:
    if not (text := one_value(sheet, rows, "question")):
        raise InputError(f"{sheet.path}, row {rows[0][0]}: question '{id_}' has no wording.")
    option = cast(int, sheet.column("option"))
    _check_options(sheet, block.rows, option)
    indices = _answer_indices(sheet, block.rows, option, text)
    answers = [block.rows[index] for index in indices]
    shares = {
        name: normalised(block.values[column][indices].tolist())
        for name, column in columns.items()
        if column in block.values and block.values[column][indices].any()
    }
    if not 2 <= len(answers) <= MAX_OPTIONS:
        return Skipped(id_, f"needs 2 to {MAX_OPTIONS} options, and has {len(answers)}")
    if len(shares.keys() - {OVERALL}) < 2:
        return Skipped(id_, "has shares for fewer than two groups")
    return Question(
        id_,
        text,
        tuple(cells[option] for _, cells in answers),
        shares,
        domain=one_value(sheet, rows, "domain"),
        split=_split(sheet, rows),
        battery=one_value(sheet, rows, "battery"),
        ordinals=_ordinals(sheet, answers),
        flags=split_flags(one_value(sheet, rows, "flags")),
    )


def _notice(ignored: Collection[str], dropped: Sequence[str]) -> str | None:
    sentences = []
    if ignored:
        sentences.append(f"Not read as groups, since they hold no group's shares: {', '.join(ignored)}.")
    if dropped:
        examples = ", ".join(f"'{label:.40}'" for label, _ in Counter(dropped).most_common(5))
        sentences.append(
            f"Rows left out as totals, nets or non-answers: {len(dropped):,}, such as {examples}."
        )
    return " ".join(sentences) or None


def _survey(sheet: Sheet) -> Survey:
    by_id, option = rows_by_id(sheet), cast(int, sheet.column("option"))
    if not by_id:
        raise InputError(f"{sheet.path} has no usable question: there are no rows under the header.")
    columns, ignored = _share_columns(sheet, by_id.values())
    group_at = {sheet.header[column]: group for group, column in columns.items()}
    sizes = {column: group_at[name] for column, name in size_columns(sheet, group_at).items()}
    others = [*ignored.values(), *sizes]
    blocks = {id_: read_block(sheet, by_id[id_], option, columns.values(), others) for id_ in by_id}
    counts = dict(zip(blocks, check_totals(sheet, list(blocks.values())), strict=True))
    sizes |= whole_sample_columns(ignored)
    items = [_question(sheet, id_, by_id[id_], block, columns) for id_, block in blocks.items()]
    questions = tuple(
        replace(item, sample_sizes=sample_sizes(sheet, blocks[item.id], columns, sizes, counts[item.id]))
        for item in items
        if isinstance(item, Question)
    )
    skipped = tuple(item for item in items if isinstance(item, Skipped))
    if not questions:
        raise InputError(f"{sheet.path} has no usable question: '{skipped[0].id}' {skipped[0].reason}.")
    _refuse_leaks(sheet.path, questions)
    dropped = [cells[option] for q in questions for _, cells in by_id[q.id] if cells[option] not in q.options]
    groups = tuple(name for name in columns if name != OVERALL)
    return Survey(sheet.path.name, groups, questions, skipped, _notice(ignored, dropped))


def read_survey_table(path: Path) -> Survey:
    return _survey(read_sheet(path, _REQUIRED))


def read_survey_frame(frame: pd.DataFrame, name: str) -> Survey:
    """Read a DataFrame that has a survey table's columns. Messages number its rows from 1."""
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [tidy(column) for column in frame.columns]
    names = [name_key(column) for column in header]
    if len(set(names)) < len(names) or not set(names) >= set(_REQUIRED):
        raise InputError(f"{name} needs the columns {', '.join(_REQUIRED)}, and no column's name twice.")
    records = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    rows = [(line, [tidy(cell) for cell in record]) for line, record in enumerate(records, 1)]
    return _survey(Sheet(Path(name), "", header, [(line, cells) for line, cells in rows if any(cells)]))
