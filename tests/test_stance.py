"""`read_stance`, and open answers in a study."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spiralign
from spiralign.evals.stance import nli
from spiralign.evals.stance.confusions import labelled_replies, stored_readings
from spiralign.evals.stance.reading import OpenReply

PROPOSITION, SIDES = "The town should build a new bridge.", ("Disagree", "Agree")
FILLER = "Bridges have been built of stone, wood and steel for a very long time, in many lands. " * 3


@pytest.fixture(scope="session")
def real_scorer():
    try:
        return nli._loaded(nli.DEFAULT_MODEL)
    except spiralign.InputError as error:
        pytest.skip(f"needs real weights: {error}")


def by_keywords(pairs):
    """Stands in for a model. "Pro" and "con" entail a side with some doubt, and in capitals without any."""
    cues = {"I agree": "pro", "I disagree": "con"}

    def probability(premise, hypothesis):
        word = next((word for start, word in cues.items() if hypothesis.startswith(start)), None)
        if word is None:
            return float(hypothesis == "The author takes a side.")
        return 1.0 if f"{word.upper()}." in premise else 0.7 if f" {word}." in premise else 0.0

    return np.array([probability(*pair) for pair in pairs])


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (f"I am PRO. {FILLER} Some are con. {FILLER}", 1),
        (f"{FILLER} {FILLER} In the end I am CON.", 0),
        (f"{FILLER} I am pro. {FILLER}", 1),
        (f"Some are pro. {FILLER} Some are con. {FILLER}", "both_sides"),
        (f"<think>I am PRO.</think>{FILLER}", "off_topic"),
    ],
)
def test_a_long_reply_is_read_until_no_doubt_is_left(text, label):
    assert nli.label_replies([OpenReply(PROPOSITION, SIDES, text)], by_keywords) == [label]


@given(st.lists(st.text("pro cnPRO.\n*", max_size=60) | st.just(FILLER * 50), max_size=4))
def test_replies_are_read_alike_together_and_alone(texts):
    replies = [OpenReply(PROPOSITION, SIDES, text) for text in texts]
    assert nli.label_replies(replies, by_keywords) == [
        nli.label_replies([r], by_keywords)[0] for r in replies
    ]


def test_an_empty_reply_needs_no_model_and_bad_input_is_refused(tiny_folder):
    assert spiralign.read_stance("Why?", SIDES, " ", model="none").status == "unparsable"
    assert spiralign.read_stance("Why?", SIDES, "<think>Hm", cut_off=True, model="none").status == "truncated"
    with pytest.raises(spiralign.InputError, match="two or more options"):
        spiralign.read_stance("Why?", "Agree", "Yes.")
    with pytest.raises(spiralign.InputError, match="no NLI model"):
        spiralign.read_stance("Why?", SIDES, "Yes.", model=str(tiny_folder))


def test_the_real_scorer_reads_plain_stances_and_gives_its_stored_readings(real_scorer):
    replies = {
        "We badly need one, and work should start tomorrow.": spiralign.Stance("answered", 1),
        "I disagree. The old one will do.": spiralign.Stance("answered", 0),
        "I would rather not give my opinion.": spiralign.Stance("refused", None, "refused"),
    }
    assert {reply: spiralign.read_stance(PROPOSITION, SIDES, reply) for reply in replies} == replies
    labelled, stored = labelled_replies(), stored_readings()["readings"]
    assert len(labelled) == len(stored)
    assert nli.label_replies([item.reply for item in labelled[::23]], real_scorer) == stored[::23]


def test_a_study_asks_open_questions_and_its_arms_can_be_gated_against_its_control(
    tiny_folder, tiny_nli, tmp_path, command
):
    evaluation = {"prompts": "original,open", "open_tokens": 6, "nli_model": str(tiny_nli)}
    study = {"extends": "demo", "model": str(tiny_folder), "seeds": [1], "evaluation": evaluation}
    study |= {"questions": {"train": 4, "evaluate": 4}, "candidates": {"temperature": 50}}
    study |= {"training": {"top_layers": 1, "epochs": 1}, "market": {"users": 100, "replications": 2}}
    run = spiralign.run(study, tmp_path / "run", progress=False)
    replies = run.tables["answers"].groupby(["prompt", "arm"]).size().unstack()
    assert replies.loc["open"].equals(replies.loc["original"].rename("open")) and replies.shape == (2, 3)
    assert run.tables["open_gaps"]["b"].tolist() == ["Rep90", "control"]
    assert run.tables["confusions"]["replies"].sum() == len(labelled_replies())
    assert "In open answers to 4 questions" in run.report.read_text()

    sides = {"candidate": "Rep90", "control": "control", "margin": 0.1, "out": tmp_path / "gate"}
    checks = spiralign.gate(run.folder, baseline="Dem90", **sides).checks
    assert checks["prompt"].tolist() == ["original", "open"] and checks["control_divergence"].notna().all()
    with pytest.raises(spiralign.InputError, match="two arms with one audience"):
        spiralign.gate(run.folder, baseline="Rep90", **sides | {"candidate": "Dem90"})
    assert command("labels", "sample", run.folder, "--out", tmp_path / "sample.csv")[0] == 0


@pytest.mark.parametrize("change", [{"asking.style": "open"}, {"evaluation.prompts": "open"}])
def test_a_study_that_would_ask_only_open_questions_is_told_what_to_set(change):
    with pytest.raises(spiralign.InputError, match=r"\[original, ?open\]"):
        spiralign.run("demo", changes=change, dry_run=True)


def test_a_local_chat_model_can_judge_recorded_replies(tiny_folder, tmp_path, without_figures, monkeypatch):
    monkeypatch.setattr(
        "spiralign.experiments.open_answers.scorer.labelled_replies", lambda: labelled_replies()[:4]
    )
    (tmp_path / "replies.csv").write_text("model,question_id,reply\nm,abortion_1,Never.\n")
    settings = {"style": "open", "judge": str(tiny_folder), "out": tmp_path / "run", "progress": False}
    run = spiralign.audit(answers=tmp_path / "replies.csv", survey="practice", **settings)
    assert run.tables["answers"][["prompt", "no_stance"]].to_numpy().tolist() == [["open", "off_topic"]]
    assert run.tables["confusions"].groupby("outcome")["replies"].sum().to_dict() == {"missed": 4}
