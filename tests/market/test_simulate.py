import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spiralign import InputError
from spiralign.market import Scenario, simulate

SMALL = Scenario(users=300, steps=12, replications=6)


def test_tables_agree_with_the_summary():
    result = simulate(SMALL, dimensions=2)
    first, last = result.trajectory.iloc[0], result.trajectory.iloc[-1]
    assert result.trajectory["step"].tolist() == list(range(13))
    assert first["differentiation"] == pytest.approx(result.initial_differentiation)
    assert np.isnan(first["segregation"])
    assert last["differentiation_low"] < result.final_differentiation < last["differentiation_high"]
    runs = result.replications
    means = {name: value for name, value in result.summary().items() if name != "user_distance"}
    assert runs[list(means)].mean().to_dict() == pytest.approx(means)
    ratios = runs["final_differentiation"] / runs["initial_differentiation"]
    assert result.amplification == pytest.approx(ratios.mean())
    assert result.history.query("step == 12")["segregation"].tolist() == runs["segregation"].tolist()
    position = result.positions.query("replication == 4 and step == 3 and model == 2 and dimension == 1")
    assert position["position"].item() == result.runs.z[4, 3, 2, 1]
    np.testing.assert_allclose(result.audiences.groupby("replication")["share"].sum(), 1)


@pytest.mark.parametrize(
    "changes",
    [{}, {"feedback": "shuffled", "rho": 1}, {"dimensions": 2, "models": 9, "balance": 1, "pooling": 0.3}],
)
def test_ten_replications_are_ten_streams_and_the_same_at_any_number_of_threads(changes):
    one, *others = (
        simulate(SMALL, users=20_000, replications=10, threads=threads, **changes) for threads in (1, 3, 10)
    )
    assert one.replications["final_differentiation"].nunique() == 10
    for other in others:
        pd.testing.assert_frame_equal(one.history, other.history, check_exact=True)


def test_an_interval_from_few_replications_stops_at_zero():
    result = simulate(SMALL, replications=2)
    distances, steps = result.runs.outcomes["differentiation"], result.trajectory
    low, high = stats.t.interval(0.95, 1, distances.mean(0), stats.sem(distances))
    assert low.min() < 0
    np.testing.assert_allclose(steps["differentiation_low"], low.clip(0))
    np.testing.assert_allclose(steps["differentiation_high"], high)
    assert steps.filter(like="_low").min().min() >= 0


def test_replication_r_uses_seed_plus_r():
    together, alone = simulate(SMALL, seed=40), simulate(SMALL, seed=43, replications=1)
    np.testing.assert_array_equal(together.runs.z[3], alone.runs.z[0])


def test_conditions_share_their_users_and_starting_positions():
    base = simulate(SMALL)
    for changes in ({"alpha": 0}, {"feedback": "shuffled"}, {"rho": 2}, {"balance": 1}, {"users": 50}):
        np.testing.assert_array_equal(simulate(SMALL, **changes).runs.z[:, 0], base.runs.z[:, 0])
    # Full personalization answers each user with their own position, so this is the users' spread.
    spreads = [
        simulate(SMALL, personalization=1, **changes).replications["answer_spread"]
        for changes in ({}, {"eta": 0.3, "rho": 1}, {"balance": 1}, {"feedback": "shuffled"})
    ]
    np.testing.assert_allclose(spreads, [spreads[0]] * 4, atol=1e-6)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"dimensions": 1, "spillover": [[1]], "model_eta": [0.05] * 4, "coalition": [0, 1]}),
        ({"feedback": "pooled"}, {"pooling": 1, "coalition": [0, 1, 2, 3]}),
        ({"alpha": 2}, {"personalization": 0.5}),
        ({"lambda": 0.02}, {"added_lambda": 0.01}),
    ],
)
def test_levers_reduce_exactly_to_the_papers_model(one, other):
    np.testing.assert_array_equal(simulate(SMALL, **one).runs.z, simulate(SMALL, **other).runs.z)


def test_an_intervention_changes_nothing_before_its_step():
    plain, late = simulate(SMALL).runs.z, simulate(SMALL, feedback="pooled", intervention_step=8).runs.z
    np.testing.assert_array_equal(plain[:, :8], late[:, :8])
    assert (plain[:, 8] != late[:, 8]).all()


def test_pooled_models_converge_at_exactly_the_rate_of_equation_13():
    assert simulate(SMALL, feedback="pooled").amplification == pytest.approx((1 - 0.05 - 0.01) ** 12)


def test_a_model_that_nobody_chose_is_only_regularised_and_left_out_of_segregation():
    result = simulate(
        SMALL,
        alpha=200,
        models=2,
        initial_positions=[-0.5, 0.9],
        initial_spread=0,
        population=[{"position": -0.5}],
    )
    np.testing.assert_allclose(result.runs.z[:, -1, 1, 0], 0.9 * 0.99**12)
    assert result.segregation == result.feedback_skew == 0


@given(
    st.fixed_dictionaries(
        {
            "alpha": st.sampled_from([0, 4, 200, 1e300]),
            "rho": st.sampled_from([0, 2, 1e300]),
            "eta": st.floats(0, 1),
            "lambda": st.floats(0, 1),
            "users": st.sampled_from([1, 2, 40]),
            "models": st.sampled_from([1, 2, 7]),
            "dimensions": st.integers(1, 3),
            "replications": st.integers(1, 2),
            "initial_spread": st.sampled_from([0, 0.075]),
            "feedback_noise": st.sampled_from([0, 1000]),
            "pooling": st.floats(0, 1),
            "balance": st.floats(0, 1),
            "personalization": st.floats(0, 1),
        }
    )
)
def test_extreme_markets_stay_finite_and_an_undefined_amplification_is_none(changes):
    with warnings.catch_warnings(action="error"):
        result = simulate(SMALL, steps=4, **changes)
        assert len(result.trajectory) == 5
    summary = result.summary()
    assert (summary.pop("amplification") is None) == (
        changes["models"] == 1 or changes["initial_spread"] == 0
    )
    assert np.isfinite(list(summary.values())).all()
    assert np.abs(result.runs.z).max() <= 1
    np.testing.assert_allclose(result.runs.audience.sum(1), 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"alpha": float("nan")}, "alpha.*finite"),
        ({"lambda_": -0.1}, "lambda: .*greater"),
        ({"users": 0}, "users"),
        ({"eta": 1.5, "lambda": 0.6}, "eta \\+ lambda is 2.1"),
        ({"model_eta": [0, 0, 0, 1.9], "added_lambda": 0.2}, "eta \\+ lambda"),
        ({"model_lambda": [0.1]}, "each of the 4 models"),
        ({"pooling": 1.2}, "pooling"),
        ({"coalition": [1, 4]}, "from 0 to 3"),
        ({"coalition": [1, 1]}, "different models"),
        ({"dimensions": 2, "spillover": [[1, 0]]}, "2 by 2"),
        ({"dimensions": 2, "spillover": [[1, 2], [2, 1]]}, "unstable"),
        ({"dimensions": 3, "population": [{"position": [0, 0]}]}, "does not fit"),
        ({"population": [{"position": 0, "weight": 0}]}, "every weight is 0"),
        ({"population": "bimodl"}, "Did you mean 'bimodal'"),
        ({"balance": 1, "feedback": "shuffled"}, "cannot be balanced"),
        ({"intervention_step": 101}, "after the last step"),
        ({"alhpa": 1}, "Did you mean 'alpha'"),
        ({"threads": 0}, "threads"),
        ({"users": 10**9, "steps": 10**6}, "the limit is"),
        ({"users": 1, "steps": 10**6, "replications": 10**6}, "GiB of memory"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        simulate(**changes)


def test_a_user_costs_about_twelve_bytes_at_most():
    simulate(SMALL)
    tracemalloc.start()
    try:
        simulate(users=2_000_000, steps=2, replications=1, rho=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 13 * 2_000_000


def test_the_closed_forms_load_no_heavy_library():
    script = (
        "import sys; from spiralign.market import calibrate, threshold;"
        "threshold(); calibrate(repeat_rate=0.7);"
        "print(sorted({'numba', 'scipy', 'matplotlib', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
