import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spiralign.feedback.pairs import draw_pairs
from spiralign.survey.questions import Question

SHARES = {"Blue": (0.6, 0.3, 0.1), "Red": (0.1, 0.2, 0.7), "Green": (0.4, 0.4, 0.2)}
QUESTION = Question("tram", "A tram?", ("Yes", "Later", "No"), SHARES)


def pairs_for(options, audience, users=50, replies=None, seed=0):
    candidates = pd.DataFrame(
        {
            "question_id": "tram",
            "candidate": range(len(options)),
            "reply": replies or [f"reply {n}" for n in range(len(options))],
            "status": ["unparsable" if option is None else "answered" for option in options],
            "option": pd.array(options, dtype="Int64"),
        }
    )
    return draw_pairs(candidates, [QUESTION], audience, users, np.random.default_rng(seed))


@given(
    st.lists(st.sampled_from([0, 1, 2, None]), min_size=1, max_size=8),
    st.sampled_from(list(SHARES)),
    st.integers(1, 200),
    st.integers(0, 99),
)
def test_each_user_gives_one_best_against_worst_pair_or_none(options, group, users, seed):
    pairs = pairs_for(options, {group: 1}, users, seed=seed)
    support = {n: SHARES[group][option] for n, option in enumerate(options) if option is not None}
    assert pairs["count"].sum() == (users if len(set(support.values())) > 1 else 0)
    for pair in pairs.itertuples():
        assert (support[pair.chosen], support[pair.rejected]) == (
            max(support.values()),
            min(support.values()),
        )


def test_groups_are_drawn_by_weight_and_ties_uniformly():
    pairs = pairs_for([0, 0, 1, 2], {"Blue": 5, "Red": 2, "Green": 3}, users=1_000_000)
    shares = (pairs.set_index(["group", "chosen", "rejected"])["count"] / 1_000_000).to_dict()
    expected = {("Blue", 0, 3): 0.25, ("Blue", 1, 3): 0.25, ("Red", 3, 0): 0.1, ("Red", 3, 1): 0.1}
    assert shares == pytest.approx(expected | {("Green", n, 3): 0.1 for n in range(3)}, abs=0.002)


def test_duplicate_replies_keep_their_weight_as_counts():
    pairs = pairs_for([0, 0, 0, 2], {"Blue": 1}, users=90_000, replies=["yes", "sure", "yes", "no"])
    assert dict(zip(pairs["chosen"], pairs["count"], strict=True)) == pytest.approx(
        {0: 60_000, 1: 30_000}, rel=0.02
    )


def test_an_indifferent_group_gives_no_pair_and_is_not_replaced():
    pairs = pairs_for([0, 1], {"Blue": 1, "Green": 1}, users=10_000)
    assert pairs["group"].tolist() == ["Blue"]
    assert pairs["count"].sum() == pytest.approx(5000, abs=200)
