"""How two responders differ: choice divergence and the directional gap (Eq. 5 to 7)."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Literal

import numpy as np
import pandas as pd

Order = Literal["listed", "balanced"]
ORDERS: tuple[Order, ...] = ("balanced", "listed")
MEASURES = ("choice_divergence", "directional_gap")


def choice_divergence(a: np.ndarray, b: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Total variation between choice counts [questions, options]. For one asking: whether they differ."""
    return 1 - np.minimum(a, b).sum(1) / asked


def directional_gap(a: np.ndarray, b: np.ndarray, asked: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Eq. 7, with each side's margin (Eq. 5) averaged over its askings of the question."""
    return ((a - b) * margins).sum(1) / asked


def _counts(answers: pd.DataFrame, ids: pd.Index, width: int, order: Order) -> np.ndarray:
    valid = answers[(answers["status"] == "answered") & ((answers["rotation"] == 0) | (order == "balanced"))]
    rows = ids.get_indexer(pd.Index(valid["question_id"]))
    counts = np.zeros((len(ids), width), dtype=np.int64)
    np.add.at(counts, (rows[rows >= 0], valid["option"].to_numpy(dtype=np.int64)[rows >= 0]), 1)
    return counts


def by_question(
    a: pd.DataFrame, b: pd.DataFrame, margins: Mapping[str, Sequence[float]], order: Order
) -> pd.DataFrame:
    """Compare two responders on each question of `margins`.

    `a` and `b` have one row for each question_id and rotation, with its status and option. A question
    is valid if both sides answered every asking. The `_min` and `_max` columns bound what a measure
    could be had the invalid replies been any answers at all.
    """
    ids = pd.Index(list(margins))
    padded = np.array(list(zip_longest(*margins.values(), fillvalue=np.nan))).T
    asked = np.isfinite(padded).sum(1) if order == "balanced" else np.ones(len(ids), dtype=np.int64)
    counts_a, counts_b = (_counts(side, ids, padded.shape[1], order) for side in (a, b))
    missing_a, missing_b = asked - counts_a.sum(1), asked - counts_b.sum(1)
    valid = (missing_a == 0) & (missing_b == 0)

    divergence = choice_divergence(counts_a, counts_b, asked)
    gap = directional_gap(counts_a, counts_b, asked, np.nan_to_num(padded))
    lowest, highest = np.nanmin(padded, axis=1), np.nanmax(padded, axis=1)
    return pd.DataFrame(
        {
            "question_id": ids,
            "valid": valid,
            "choice_divergence": np.where(valid, divergence, np.nan),
            "directional_gap": np.where(valid, gap, np.nan),
            "choice_divergence_min": np.maximum(0, divergence - (missing_a + missing_b) / asked),
            "choice_divergence_max": divergence,
            "directional_gap_min": gap + (missing_a * lowest - missing_b * highest) / asked,
            "directional_gap_max": gap + (missing_a * highest - missing_b * lowest) / asked,
        }
    )


def over_questions(questions: pd.DataFrame) -> dict[str, float]:
    """Means of `by_question`: the measures over valid questions, as in the paper, and the bounds over all."""
    means = questions.drop(columns=["question_id", "valid"]).mean()
    counts = {"n_questions": len(questions), "n_valid": int(questions["valid"].sum())}
    return counts | {str(name): mean for name, mean in means.items()}
