"""The table `open_gaps`: each gap in open answers, as read and corrected for the scorer's mistakes.

The other tables keep only the questions on which every reply took a stance, which few open questions meet.
Here every question counts, and a reply without a stance has the margin 0, as an even spread of answers has.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from spiralign.core.names import NEUTRAL
from spiralign.core.tables import Tables, select
from spiralign.evals.prompts import OPEN
from spiralign.measures.contrasts import GAP
from spiralign.measures.misreading import Retention, correction_from_labels
from spiralign.survey.questions import Question
from spiralign.survey.stored import stored_questions

REPLY = ["question_id", "reply"]
"""The columns that identify a reply to the scorer and to people, whoever wrote it."""
_GROUPS = ["group_a", "group_b"]
_Sides = Iterator[tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]]


def open_replies(tables: Tables) -> pd.DataFrame:
    """Return the open answers that arrived."""
    answers = select(tables["answers"], prompt=OPEN)
    # A stored table gives the options as floats if some reply has none.
    return answers[answers["status"] != "error"].astype({"option": "Int64"})


def _audit_sides(replies: pd.DataFrame, contrasts: pd.DataFrame) -> _Sides:
    responders = dict(iter(replies.groupby(["model", "cue"])))
    for row in contrasts.drop_duplicates(["a", "b", *_GROUPS]).to_dict("records"):
        sides = [responders.get((row[f"model_{side}"], row[f"cue_{side}"]), replies[:0]) for side in "ab"]
        yield {name: row[name] for name in ("kind", "a", "b", *_GROUPS)}, sides[0], sides[1]


def _study_sides(replies: pd.DataFrame, contrasts: pd.DataFrame) -> _Sides:
    """Yield each pair of arms without a cue, in the seeds that have both."""
    keys = ["model", "condition", "split"]
    between_arms = contrasts.loc[
        contrasts["kind"].isin(["audiences", "control"]), [*keys, "kind", "a", "b", *_GROUPS]
    ]
    for row in between_arms.drop_duplicates().to_dict("records"):
        rows = select(replies, cue=NEUTRAL, **{name: row[name] for name in keys})
        a, b = (select(rows, arm=row[side]) for side in "ab")
        yield (
            {str(name): value for name, value in row.items()},
            a[a["seed"].isin(b["seed"])],
            b[b["seed"].isin(a["seed"])],
        )


def _margins(rows: pd.DataFrame, column: str, margins: Mapping[str, tuple[float, ...]]) -> np.ndarray:
    choices = zip(rows["question_id"], rows[column].fillna(-1), strict=True)
    return np.array([margins[id_][option] if option >= 0 else 0.0 for id_, option in choices])


def _with_interval(name: str, value: float, variance: float, questions: int) -> dict[str, float]:
    half = stdtrit(questions - 1, 0.975) * math.sqrt(variance)
    return {name: value, f"{name}_low": value - half, f"{name}_high": value + half}


def _gaps(
    a: pd.DataFrame,
    b: pd.DataFrame,
    margins: Mapping[str, tuple[float, ...]],
    retention: Retention | None,
    labels: pd.DataFrame | None,
    population: int,
) -> dict[str, float]:
    """Measure one contrast on the questions of `margins`, to which both sides replied."""
    count, sides = len(margins), [side[side["question_id"].isin(margins)] for side in (a, b)]
    rows = pd.concat(
        [
            side.assign(weight=sign / side.groupby("question_id")["reply"].transform("size"))
            for sign, side in zip((1, -1), sides, strict=True)
        ]
    )
    by_question = (rows["weight"] * _margins(rows, "option", margins)).groupby(rows["question_id"]).sum()
    as_read, variance = by_question.mean(), by_question.var() / count
    gap, gap_variance = math.nan, math.nan
    if labels is not None:
        weights = labels[REPLY].merge(rows.groupby(REPLY, as_index=False)["weight"].sum(), "left")["weight"]
        changes, counted = np.zeros(len(labels)), weights.notna().to_numpy()
        change_of_margin = _margins(labels[counted], "label", margins) - _margins(
            labels[counted], "option", margins
        )
        changes[counted] = weights[counted] * change_of_margin / count
        correction, correction_variance = correction_from_labels(changes, population)
        gap, gap_variance = as_read + correction, variance + correction_variance
    elif retention:  # by the delta method
        gap = as_read / retention.estimate
        gap_variance = (
            variance + gap**2 * retention.values.var() / len(retention.values)
        ) / retention.estimate**2
    shares = {
        f"stance_share_{name}": side["option"].notna().mean() for name, side in zip("ab", sides, strict=True)
    }
    return (
        {"n_questions": count}
        | shares
        | _with_interval("gap_as_read", as_read, variance, count)
        | _with_interval("gap", gap, gap_variance, count)
    )


def open_gaps(tables: Tables, labels: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return a row for each contrast of a study or an audit that has open answers.

    `gap` is corrected by people's `labels`, which have the scorer's `option` and the person's `label` for
    each reply of a random sample. Without those it is corrected by the table `confusions`.
    """
    if (replies := open_replies(tables)).empty or "contrasts" not in tables:
        return pd.DataFrame()
    questions: Mapping[str, Question] = stored_questions(tables["questions"])
    retention = Retention.of(tables["confusions"], GAP) if "confusions" in tables else None
    population, rows = len(replies.drop_duplicates(REPLY)), []
    sides_of = _study_sides if "arm" in replies else _audit_sides
    for row, a, b in sides_of(replies, select(tables["contrasts"], prompt=OPEN)):
        groups, shared = [row[name] for name in _GROUPS], set(a["question_id"]) & set(b["question_id"])
        margins = {id_: questions[id_].margins(*groups) for id_ in shared if questions[id_].put_to(*groups)}
        if margins:
            rows.append(row | _gaps(a, b, margins, retention, labels, population))
    return pd.DataFrame(rows)
