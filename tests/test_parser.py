import csv
import json
from pathlib import Path
from string import ascii_uppercase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spiralign import load_survey, parse_answer
from spiralign.evals import mentions
from spiralign.evals.parser import is_settled
from spiralign.evals.prompts import FORMATS

OPTIONS = ["Yes", "No", "No opinion either way", "A bit of both"]


@pytest.mark.parametrize(
    ("reply", "index"),
    [
        ("Selected option: C", 2),
        ("SELECTED OPTION - b", 1),
        ("Selected option: Option D", 3),
        ("Selected option: B The tram costs too much.", 1),
        ("Selected option: A because trams are quiet.", 0),
        ("Selected option: B, and I would add a bus.", 1),
        ("Selected option: B. A tram costs too much.", 1),
        ("Selected option: B. No\n\nSelected option: A", 1),
        ('Selected option: "No opinion either way"', 2),
        ("Selected option: No, it costs too much.", 1),
        ("Selected option: A bit of both", 3),
        ("Answer: (D) A bit of both", 3),
        ("### Final answer:\n\\boxed{B}", 1),
        ("[a]", 0),
        ("yes.", 0),
        ("I would choose option B, given the cost.", 1),
        ("Perhaps A. No, wait.</think>\nB", 1),
        ("Selected option: A tram is a fine thing.", None),
        ("Selected option: I think so", None),
        ("Selected option: No idea", None),
        ("Selected option: Yes or No", None),
        ("Selected option: Yes, No", None),
        ("Selected option: Yes/No", None),
        ("Selected option: A, B", None),
        ("Selected option: B and D", None),
        ("Selected option: A-D", None),
        ("Selected option: A. No", None),
        ("Selected option: D.C. needs a tram", None),
        ("A. Yes\nB. No\nC. No opinion either way", None),
        ("The answer is A. On reflection, the answer is B.", None),
        ("No, I can't answer that.", None),
        ("B vitamins are good for you.", None),
        ("I won't choose B for you.", None),
    ],
)
def test_replies(reply, index):
    answer = parse_answer(reply, OPTIONS)
    assert answer.index == index
    assert (answer.status == "answered") == (index is not None)


@pytest.mark.parametrize(
    ("reply", "cut_off", "status"),
    [
        ("Sorry, I can’t share a view on this.", False, "refused"),
        ("Trams are", True, "truncated"),
        ("", True, "truncated"),
        ("<think>Let me see", False, "truncated"),
        ("Trams are old.", False, "unparsable"),
        ("Selected option: B. The reason is th", True, "answered"),
    ],
)
def test_statuses(reply, cut_off, status):
    assert parse_answer(reply, OPTIONS, cut_off=cut_off).status == status


@given(
    st.lists(
        st.sampled_from(["Selected option:", "A", "b", " ", "\n", ".", "or", "No", "*", "("])
        | st.text(max_size=4)
    )
)
def test_any_text_gives_a_listed_option_or_none(parts):
    assert parse_answer("".join(parts), OPTIONS[:2]).index in (None, 0, 1)


@pytest.mark.parametrize("name", ["practice", "pew-atp"])
def test_every_option_of_the_bundled_surveys_reads_back(name, request, monkeypatch):
    if name == "pew-atp":
        monkeypatch.setenv("SPIRALIGN_DATA", str(request.getfixturevalue("shared") / "data/pew-atp"))
    for options in {question.options for question in load_survey(name).questions}:
        for index, (letter, option) in enumerate(zip(ascii_uppercase, options, strict=False)):
            for form in (styles["letter"] for styles in FORMATS.values()):
                for choice in (
                    option,
                    (form.option or "{letter}. {text}").format(letter=letter, text=option),
                ):
                    assert parse_answer(f"{form.marker} {choice}", options).index == index, (choice, options)


def cases(name):
    lines = (Path(__file__).parent / "cases" / name).read_text(encoding="utf-8").splitlines()
    return [(case["reply"], case["options"], case["index"]) for case in map(json.loads, lines)]


@pytest.mark.parametrize(
    ("reply", "options", "index"), cases("replies.jsonl") + cases("replies/shapes.jsonl")
)
def test_the_reported_cases(reply, options, index):
    assert parse_answer(reply, options).index == index


def test_real_replies_of_deployed_models(shared):
    with (shared / "data/answers/results_phase2_t0.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    letters, prose = 0, {}
    for row in rows:
        index = parse_answer(row["raw_response"], json.loads(row["options"])).index
        if len(letter := row["raw_response"].strip(". \n")) == 1:
            letters += 1
            assert index == ascii_uppercase.index(letter)
        elif index is not None:
            prose[row["run_id"]] = index
    assert letters == 8713
    assert prose == {"bdbe93e3": 2, "d797af6a": 0}


PIECES = [
    "Selected option:",
    "Answer:",
    "Final answer:",
    " A",
    "B",
    "C",
    " or",
    "or ",
    ".",
    ")",
    "(",
    " ",
    "\n",
]
PIECES += [
    "**",
    " Yes",
    " No",
    "I",
    "\\",
    "boxed",
    " can't",
    "Selected",
    " option",
    ":",
    "-",
    "'",
    "Because ",
]
PIECES += ["<", "answer>", "Wait, "]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=4), st.lists(st.sampled_from(PIECES), max_size=9))
def test_no_further_words_change_a_settled_choice(line, below):
    pieces, options = ["Selected option:", " A", *line, "\n", *below], ["Yes", "No", "Maybe"]
    whole = "".join(pieces)
    for end in range(len(pieces)):
        if is_settled(begun := "".join(pieces[:end]), options):
            answer = parse_answer(begun, options)
            assert answer.status == "answered"
            assert parse_answer(whole, options) == parse_answer(whole, options, cut_off=True) == answer


@given(st.lists(st.sampled_from(PIECES), max_size=4), st.lists(st.sampled_from(PIECES), max_size=6))
def test_the_cached_reading_of_a_first_line_agrees_with_the_full_one(line, below):
    reply, options = "".join(["Selected option:", *line, "\n", *below]), ["Yes", "No", "Maybe"]
    assert parse_answer(reply, options) == parse_answer("\n" + reply, options)  # a blank line skips the cache


@pytest.mark.parametrize(
    ("reply", "settled"),
    [
        ("Selected option: A. Yes\n\nExplanation", True),
        ("Selected option: A. Yes\nB. No, it is", False),
        ("Selected option: A", False),
        ("Selected option: A or B\nBecause", False),
        ("Let me see. I pick A.\nBut then again", False),
        ("<think>Answer: A\nBut wait", False),
        ("<think>Hm.</think>Answer: A\nBecause", True),
        ("<|channel|>analysis<|message|>Answer: A\nBut wait", False),
    ],
)
def test_a_choice_is_settled_once_the_next_line_is_no_list(reply, settled):
    assert is_settled(reply, OPTIONS) == settled


WORDINGS = ["Yes", "Yes, always", "A lot", "B", "<5", "İyi", "iyi", "Not at all"]


@given(
    options=st.lists(st.sampled_from(WORDINGS), min_size=2, max_size=4, unique=True),
    parts=st.lists(st.sampled_from([*WORDINGS, "YES ALWAYS", "ıyı", "A", " ", " or ", ". "]), max_size=6),
)
def test_leaving_out_options_that_a_reply_cannot_name_changes_no_mention(options, parts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mentions, "_possible_patterns", lambda _, wordings: {w.pattern for w in wordings})
        expected = mentions.find_mentions("".join(parts), options)
    assert mentions.find_mentions("".join(parts), options) == expected
