import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiralign import InputError, load_survey
from spiralign.survey.questions import Question, top_gap
from spiralign.survey.split import assign_splits

CLEAN = """id,question,option,Blue,Red
dam,Should the dam be raised?,Yes,0.8,0.35
dam,Should the dam be raised?,No,0.2,0.65
toll,What toll for the Öresund bridge?,None,0.125,0.5
toll,What toll for the Öresund bridge?,NA,0.875,0.5
"""


@pytest.fixture
def load(tmp_path):
    def loading(text, encoding="utf-8"):
        (tmp_path / "poll.csv").write_bytes(text.encode(encoding))
        return load_survey(tmp_path / "poll.csv")

    return loading


def test_a_clean_table(load):
    dam, toll = load(CLEAN).questions
    assert (dam.shares, dam.gap) == ({"Blue": (0.8, 0.2), "Red": (0.35, 0.65)}, pytest.approx(0.45))
    assert toll.options == ("None", "NA")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace(",", ";").replace("0.", "0,").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("Ö", "O\u0308"),
        CLEAN.replace("\n", ",checked in wave 2\n"),
        CLEAN.replace("dam,Should the dam be raised?,No", "DAM,Should the dam be raised?,No"),
        CLEAN.replace("dam,Should the dam be raised?,No", "ｄａｍ.,Should the dam be raised?,No"),
        CLEAN.replace("0.8,0.35", "８０％,٣٥٪").replace("0.2,0.65", "２０％,٦٥٪"),
        CLEAN.replace(",", " , ").replace("\n", ",,\n"),
        'Harbour poll, "spring\n\n'
        + CLEAN.replace("id,question", "ID,Question").replace("65\n", "65\n,,,,\n"),
        CLEAN.replace("0.8,0.35", "80%,35 %").replace("0.2,0.65", "20%,65 %"),
        CLEAN.replace("dam,Should the dam be raised?,No", ",,No"),
        "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_table_as_people_save_it_equals_the_clean_one(load, saved):
    assert load(saved).questions == load(CLEAN).questions


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.2,", "a fifth,", "row 3, column 'Blue': 'a fifth' is not a number"),
        ("No,0.2,0.65", "Total,100,100", "row 3, column 'option': a total is no option"),
        (CLEAN[CLEAN.index("0.8") :], "many,0.3\n,,No,few,0.7", "row 2, column 'Blue': 'many' is not"),
        ("0.2,", "nan,", "'nan' is not a number"),
        ("0.2,", ",", "row 3, column 'Blue': the cell is empty"),
        ("0.2,", "-0.2,", "cannot be negative"),
        ("0.2,", "0.8,", "add up to 160%"),
        ("0.2,", "20,", "row 2, column 'Blue'.*mixes"),
        ("0.2,", '"1,200",', "could be 1.2 or 1200"),
        ("0.2,0.65", "0,2,0,65", "row 3: '0' stands under no column name"),
        ("raised?,No", "raised?,YES", "lists 'YES' twice"),
        ("raised?,No", "lowered?,No", "row 3, column 'question': differs from row 2"),
        ("Blue,Red", "Blue,blue", "twice"),
        ("Blue,Red", "Blue,overall", "at least two groups"),
        ("option", "answer", "no header row with the columns id, question, option"),
        (CLEAN[CLEAN.index("dam") :], "", "no rows"),
    ],
)
def test_a_fault_is_named_with_its_place(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(CLEAN.replace(old, new))


def with_column(name, values, table=CLEAN):
    return "".join(
        f"{line},{value}\n" for line, value in zip(table.splitlines(), [name, *values], strict=True)
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("code", [0, 1, 1, 0]),
        ("Befragte", [1200, 1200, 980, 980]),
        ("Reihe", [1, 2, 1, 2]),
        ("MoE", ["3%", "3%", "4%", "4%"]),
    ],
)
def test_a_column_of_other_numbers_is_no_group(load, name, values):
    survey = load(with_column(name, values))
    assert name in survey.notice
    assert (survey.groups, survey.questions) == (("Blue", "Red"), load(CLEAN).questions)


@pytest.mark.parametrize(
    ("name", "values"), [("N", [0.3, 0.7, 0.5, 0.5]), ("Green", [50] * 4), ("Green", [310, 120, 7, 7])]
)
def test_a_third_group_stays_one(load, name, values):
    assert load(with_column(name, values)).groups == ("Blue", "Red", name)


@given(st.lists(st.lists(st.integers(1, 999), min_size=2, max_size=5), min_size=1, max_size=4), st.booleans())
def test_counts_and_percentages_give_the_same_shares(tmp_path_factory, questions, percent):
    rows = ["id;question;option;A1;Red;n"]
    for id_, counts in enumerate(questions):
        for option, count in enumerate(counts):
            cell = f"{100 * count / sum(counts):.8f} %".replace(".", ",") if percent else count
            rows.append(f"{id_};Вопрос {id_}?;{option};{cell};{cell};{sum(counts)}")
    (path := tmp_path_factory.mktemp("table") / "poll.csv").write_text("\n".join(rows), "utf-8")
    for question, counts in zip(load_survey(path).questions, questions, strict=True):
        assert question.shares == dict.fromkeys(("A1", "Red"), pytest.approx(np.divide(counts, sum(counts))))


def test_a_workbook_equals_the_clean_table_and_names_its_rows(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Shares")
    for row, line in enumerate(CLEAN.splitlines(), 3):
        for column, cell in enumerate(line.split(","), 2):
            sheet.cell(row, column, float(cell) if cell[0] == "0" else cell).number_format = "0%"
    sheet.merge_cells("B4:B5")
    sheet.merge_cells("C4:C5")
    book.save(path := tmp_path / "poll.xlsx")
    assert load_survey(path).questions == load(CLEAN).questions
    sheet["E5"] = "a fifth"
    book.save(path)
    with pytest.raises(InputError, match="row 5, column 'Blue': 'a fifth'"):
        load_survey(path)


def test_only_an_apostrophe_that_guards_a_formula_is_taken_off(load):
    assert load(CLEAN.replace("Yes", "'=Yes").replace(",No,", ",'Tis not,")).questions[0].options == (
        "=Yes",
        "'Tis not",
    )


def test_another_encoding_is_named(load):
    with pytest.raises(InputError, match="not UTF-8"):
        load(CLEAN, "cp1252")


def test_a_question_that_one_group_was_not_asked_is_skipped_with_a_reason(load):
    survey = load(CLEAN.replace(",0.5", ","))
    assert [question.id for question in survey.questions] == ["dam"]
    assert survey.summary()["skipped"] == [{"id": "toll", "reason": "has shares for fewer than two groups"}]


def test_a_split_that_leaks_a_repeated_question_is_refused(load):
    rows = [
        f"{id_},Tea?,{o},1,1,{split}" for id_, split in (("a", "Train"), ("b", "test")) for o in ("Yes", "No")
    ]
    with pytest.raises(InputError, match="same wording"):
        load("\n".join(["id,question,option,Blue,Red,split", *rows]))


def test_the_reported_cases(command):
    def shown(name):
        code, out, err = command(
            "survey", "show", Path(__file__).parents[1] / f"cases/tables/table_{name}.csv", "--json"
        )
        return err if code else json.loads(out)["questions"]

    assert shown("percent_semicolon") == shown("title_rows") == shown("clean")
    assert shown("clean")[1]["shares"]["Blue"] == pytest.approx([0.455, 0.345, 0.2])
    assert "row 5, column 'Blue'" in shown("bad_share")


@given(st.lists(st.integers(0, 40), min_size=1, max_size=80), st.integers(0, 9), st.randoms())
def test_the_split_keeps_repeats_together_and_ignores_row_order(wordings, seed, random):
    questions = [
        Question(str(n), f"Item {wording}?", ("Yes", "No"), {}) for n, wording in enumerate(wordings)
    ]
    split = {question.id: question.split for question in assign_splits(questions, seed, "question")}
    assert len({(wording, split[str(n)]) for n, wording in enumerate(wordings)}) == len(set(wordings))
    random.shuffle(questions)
    assert {question.id: question.split for question in assign_splits(questions, seed, "question")} == split


def test_top_gap_takes_the_largest_for_the_chosen_groups():
    shares = {"x": (0.5, 0.9, 0.5), "y": (0.5, 0.6, 0.0), "z": (0.5, 0.2, 0.5)}
    questions = [
        Question(k, k, ("a", "b"), {g: (p, 1 - p) for g, p in zip("ABC", v, strict=True)})
        for k, v in shares.items()
    ]
    assert [question.id for question in top_gap(questions, 2, ("A", "B"))] == ["x", "z"]
    assert questions[1].gap == pytest.approx(0.6)


def test_each_topic_of_practice_is_one_battery():
    questions = load_survey("practice").questions
    assert [question.battery for question in questions] == [q.id.rpartition("_")[0] for q in questions]
    assert set(Counter(question.battery for question in questions).values()) == {2}


def test_practice_is_split_by_topic_and_position_says_nothing_of_party():
    survey = load_survey("practice")
    splits = defaultdict(set)
    for question in survey.questions:
        splits[question.id.rpartition("_")[0]].add(question.split)
    assert len({question.wording for question in survey.questions}) >= 240
    assert len(splits) >= 120
    assert all(len(found) == 1 for found in splits.values())
    assert len({question.domain for question in survey.questions}) == 9
    cells = Counter((question.split, len(question.options)) for question in survey.questions)
    assert {size for _, size in cells} == {2, 3, 4, 5}
    for cell in cells:
        margins = [q.margins(*survey.groups) for q in survey.questions if (q.split, len(q.options)) == cell]
        assert np.abs(np.mean(margins, axis=0)).max() < 0.02
    assert "invented" in survey.notice
