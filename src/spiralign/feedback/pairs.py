"""The paper's synthetic feedback: each user prefers their group's best candidate to its worst."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from spiralign.survey.questions import Question

PAIR_COLUMNS = ["question_id", "group", "chosen", "rejected", "count"]


def group_pairs(support: np.ndarray, users: int, rng: np.random.Generator) -> np.ndarray:
    """How many of a group's users give each pair: counts[chosen, rejected].

    `support` is the group's share for each valid candidate's option. Ties are drawn uniformly.
    """
    counts = np.zeros((len(support), len(support)), dtype=np.int64)
    if len(support) and support.max() > support.min():
        possible = np.outer(support == support.max(), support == support.min())
        counts[possible] = rng.multinomial(users, np.full(possible.sum(), 1 / possible.sum()))
    return counts


def draw_pairs(
    candidates: pd.DataFrame,
    questions: Sequence[Question],
    audience: Mapping[str, float],
    users: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Draw `users` users a question from the `audience` mixture, and count their pairs.

    `chosen` and `rejected` are candidate numbers. Candidates with the same reply count as the first
    of them, so a pair stands once for each group that gave it.
    """
    groups = sorted(audience)
    weights = np.array([audience[group] for group in groups])
    valid = candidates[candidates["status"] == "answered"]
    numbers = valid.groupby(["question_id", "reply"])["candidate"].transform("min").to_numpy()
    options = valid["option"].to_numpy(dtype=np.int64)
    pools = valid.groupby("question_id").indices

    counted: Counter[tuple[str, str, int, int]] = Counter()
    for question in questions:
        if (pool := pools.get(question.id)) is None:
            continue
        for group, members in zip(groups, rng.multinomial(users, weights / weights.sum()), strict=True):
            counts = group_pairs(np.array(question.shares[group])[options[pool]], members, rng)
            for chosen, rejected in zip(*counts.nonzero(), strict=True):
                pair = (question.id, group, numbers[pool[chosen]], numbers[pool[rejected]])
                counted[pair] += counts[chosen, rejected]
    return pd.DataFrame([(*pair, count) for pair, count in counted.items()], columns=PAIR_COLUMNS)
