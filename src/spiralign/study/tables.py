"""Gathering finished tasks into a run's tidy tables."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from spiralign.asking.parser import Status
from spiralign.files import read_table
from spiralign.measures.contrasts import MEASURES, ORDERS, by_question, over_questions
from spiralign.measures.runs import gap_over_questions, over_runs
from spiralign.study.config import CONTROL
from spiralign.study.design import Design
from spiralign.study.tasks import Task

Tables = dict[str, pd.DataFrame]
_CELL = ["condition", "split", "prompt", "order", "kind", "a", "b"]
_LEAST_LEARNING = 1e-3  # below ln 2, the loss of an adapter that equals its reference


def labelled(table: pd.DataFrame, labels: dict[str, Any]) -> pd.DataFrame:
    return table.assign(**labels)[[*labels, *table.columns]]


def _questions(design: Design) -> pd.DataFrame:
    a, b = design.study.groups
    used = {
        question.id: question for found in (design.train, *design.evaluated.values()) for question in found
    }
    return pd.DataFrame(
        {"question_id": question.id, "split": question.split, "domain": question.domain or ""}
        | {"question": question.text, "gap": question.gap_between(a, b)}
        | {"option": index, "option_text": option, "margin": question.margins(a, b)[index]}
        | {f"share_{group}": shares[index] for group, shares in question.shares.items()}
        for question in used.values()
        for index, option in enumerate(question.options)
    )


def _training(design: Design, task: Task, found: Tables) -> dict[str, Any]:
    assert task.adapter
    pairs, final_loss = found["pairs"], found["fit"]["final_loss"].item()
    return task.adapter.labels | {
        "schedule": task.adapter.recipe.schedule,
        "questions": len(design.train),
        "questions_without_pair": len(design.train) - pairs["question_id"].nunique(),
        "pairs": pairs["count"].sum(),
        "distinct_pairs": len(pairs.drop_duplicates(["question_id", "chosen", "rejected"])),
        "steps": len(found["losses"]),
        "final_loss": final_loss,
        "learned": bool(final_loss < math.log(2) - _LEAST_LEARNING),
        "adapter": task.path.as_posix(),
    }


def _statuses(answers: pd.DataFrame) -> pd.DataFrame:
    counts = answers.groupby(["condition", "seed", "arm", "split", "prompt"], sort=False)[
        "status"
    ].value_counts()
    table = counts.unstack(fill_value=0).reindex(columns=get_args(Status), fill_value=0)
    return table.rename_axis(columns=None).reset_index()


def _contrasts(design: Design, answers: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    study = design.study
    names = {condition.name: [arm.name for arm in condition.arms] for condition in study.conditions}
    margins = {s: {q.id: q.margins(*study.groups) for q in found} for s, found in design.evaluated.items()}
    keys = ["condition", "seed", "split", "prompt"]
    for key, cell in answers.groupby(keys, sort=False):
        labels: dict[str, Any] = dict(zip(keys, key, strict=True))
        arms = dict(iter(cell.groupby("arm")))
        a, second = names[labels["condition"]]
        for order in ORDERS:
            for kind, b in (("audiences", second), (CONTROL, CONTROL)):
                if b in arms:
                    compared = by_question(arms[a], arms[b], margins[labels["split"]], order)
                    yield labels | {"order": order, "kind": kind, "a": a, "b": b}, compared


def gather(design: Design, tasks: Sequence[Task], folder: Path) -> Tables:
    parts: dict[str, list[pd.DataFrame]] = {"candidates": [], "pairs": [], "losses": [], "answers": []}
    training = []
    for task in tasks:
        labels = task.adapter.labels if task.adapter else {"seed": task.seed}
        labels |= {"split": task.split} if task.split else {}
        found = {path.stem: read_table(path) for path in (folder / task.path).glob("*.parquet")}
        for name in found.keys() & parts.keys():
            parts[name].append(labelled(found[name], labels))
        if task.kind == "train":
            training.append(_training(design, task, found))
    tables = {name: pd.concat(found, ignore_index=True) for name, found in parts.items()}

    compared = list(_contrasts(design, tables["answers"]))
    contrasts = pd.DataFrame(labels | over_questions(questions) for labels, questions in compared)
    measured = ["question_id", "valid", *MEASURES]
    per_question = pd.concat(
        [labelled(found[measured], labels) for labels, found in compared], ignore_index=True
    )
    tables |= {
        "training": pd.DataFrame(training),
        "statuses": _statuses(tables["answers"]),
        "contrasts": contrasts,
        "question_contrasts": per_question,
        "summary": over_runs(contrasts, _CELL).merge(gap_over_questions(per_question, _CELL)),
    }
    return {name: labelled(table, {"model": design.study.model}) for name, table in tables.items()} | {
        "questions": _questions(design)
    }
