import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm

from spiralign.market import Scenario, simulate, threshold
from tests.market import reference

MEAN_DISTANCE = quad(lambda x: min(abs(x), 1) * norm.pdf(x, 0.4, 0.25), -3, 3, points=[-1, 0, 1])[0]
TILTED = [{"position": [-0.5, 0.1], "sd": 0.2, "weight": 3}, {"position": [0.6, 0.4], "sd": 0.4, "weight": 2}]
BEYOND_THE_FORMULA = {
    "asymmetric": {"population": "asymmetric"},
    "balanced": {"balance": 0.4, "population": "three-groups"},
    "coalition": {"pooling": 0.7, "coalition": [0, 1, 2]},
    "unequal models": {"model_eta": [0.02, 0.05, 0.05, 0.1], "model_lambda": [0.03, 0.01, 0.01, 0.04]},
    "spillover": {"population": TILTED, "spillover": [[1, 0.4], [0.1, 0.8]]},
}


def test_the_benchmarks_verdict():
    verdict = threshold()
    assert verdict.spirals
    assert verdict.critical_alpha == pytest.approx(2.92, abs=0.005)
    assert verdict.pooling_to_stop == pytest.approx(0.27, abs=0.005)
    assert threshold(rho=1.99).critical_alpha == pytest.approx(1.81, abs=0.005)


@given(
    alpha=st.floats(0.1, 10),
    eta=st.floats(0.005, 0.3),
    lambda_=st.floats(0, 0.2),
    rho=st.one_of(st.just(0), st.floats(0, 4)),
    pooling=st.floats(0, 0.9),
    models=st.integers(2, 500),
)
def test_a_symmetric_population_follows_the_closed_form(alpha, eta, lambda_, rho, pooling, models):
    verdict = threshold(alpha=alpha, eta=eta, lambda_=lambda_, rho=rho, pooling=pooling, models=models)
    k = 1 + math.expm1(rho) / (models + math.expm1(rho))
    gain = alpha * k * MEAN_DISTANCE
    rate = eta * (gain * (1 - pooling) - 1) - lambda_
    assert verdict.spirals == (rate > 0)
    assert verdict.critical_alpha == pytest.approx((1 + lambda_ / eta) / (k * (1 - pooling) * MEAN_DISTANCE))
    assert verdict.pooling_to_stop == pytest.approx(max(0, 1 - (1 + lambda_ / eta) / gain), abs=1e-7)
    if rate + lambda_ < 1:
        assert verdict.lambda_to_stop == pytest.approx(max(0, rate + lambda_), abs=1e-7)
    if rho == 0:
        assert verdict.growth_rate == pytest.approx(rate, abs=1e-8)


def mean_field_step(scenario, x, groups, z):
    """Eq. 13 with each user spread over the models by their choice probabilities."""
    weights = reference.logit_weights(x, z, scenario.alpha)
    weights /= weights.sum(0)

    def target(audience):
        restored = audience * (np.bincount(groups) / np.bincount(groups, audience))[groups]
        return x @ (
            (1 - scenario.balance) * audience / audience.sum() + scenario.balance * restored / restored.sum()
        )

    pool, pooling = target(weights[scenario.members].sum(0)), scenario.pooling * scenario.members[:, None]
    heard = (1 - pooling) * np.array([target(row) for row in weights]) + pooling * pool
    return (
        z + scenario.etas[:, None] * (heard - z) @ scenario.spillover_matrix.T - scenario.lambdas[:, None] * z
    )


@pytest.mark.parametrize("case", BEYOND_THE_FORMULA)
def test_the_growth_rate_is_that_of_a_numerical_jacobian(case):
    scenario = Scenario.checked(BEYOND_THE_FORMULA[case] | {"users": 200_000})
    x, groups = reference.draw_users(scenario, np.random.default_rng(0))
    drive = scenario.eta * scenario.spillover_matrix
    z = np.tile(np.linalg.solve(drive + scenario.lambda_ * np.eye(len(x)), drive @ x.mean(1)), (4, 1))
    nudges = 1e-6 * np.eye(z.size).reshape(-1, *z.shape)
    at_rest = mean_field_step(scenario, x, groups, z)
    jacobian = [
        (mean_field_step(scenario, x, groups, z + nudge) - at_rest).ravel() / 1e-6 for nudge in nudges
    ]
    expected = np.abs(np.linalg.eigvals(jacobian)).max() - 1
    assert threshold(scenario).growth_rate == pytest.approx(expected, abs=5e-4)


LONG = {"users": 20_000, "steps": 1000, "replications": 2, "initial_spread": 0.02}


@pytest.mark.parametrize(
    "changes", [{}, {"rho": 1.99}, {"personalization": 0.3}, *BEYOND_THE_FORMULA.values()]
)
def test_long_runs_fade_below_the_critical_alpha_and_spiral_above_it(changes):
    critical = threshold(**changes).critical_alpha
    below, above = (simulate(alpha=critical * factor, **LONG, **changes) for factor in (0.88, 1.12))
    assert below.final_differentiation < 0.015
    assert above.final_differentiation > 0.08


@pytest.mark.parametrize(("lever", "changes"), [("pooling", {}), ("lambda", {"population": "asymmetric"})])
def test_the_least_lever_that_stops_the_spiral_does_so_in_long_runs(lever, changes):
    least = getattr(threshold(**changes), f"{lever}_to_stop")
    assert not threshold(**changes, **{lever: least}).spirals
    short, enough = (simulate(**LONG, **changes, **{lever: least * factor}) for factor in (0.7, 1.3))
    assert enough.final_differentiation < 0.015
    assert short.final_differentiation > 0.08


@pytest.mark.parametrize("rho", [0, 1.99])
def test_small_differences_grow_at_the_stated_rate_including_the_users_lag(rho):
    scenario = Scenario(rho=rho, users=1_000_000, steps=30, replications=4, initial_spread=0.003)
    distance = simulate(scenario).trajectory["differentiation"]
    assert (distance[30] / distance[10]) ** (1 / 20) - 1 == pytest.approx(
        threshold(scenario).growth_rate, rel=0.06
    )


@pytest.mark.parametrize(
    ("changes", "rate"),
    [
        ({"feedback": "pooled"}, -0.06),
        ({"feedback": "shuffled"}, -0.06),
        ({"eta": 0}, -0.01),
        ({"eta": 0, "lambda": 0}, 0),
    ],
)
def test_without_feedback_of_their_own_models_spiral_at_no_alpha(changes, rate):
    verdict = threshold(alpha=1e300, rho=1, **changes)
    assert (verdict.spirals, verdict.critical_alpha) == (False, None)
    assert verdict.growth_rate == pytest.approx(rate)


def test_two_models_outside_a_coalition_spiral_however_much_it_pools():
    verdict = threshold(coalition=[0, 1], pooling=1)
    assert verdict.spirals
    assert verdict.pooling_to_stop is None


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"models": 1}, "one model"),
        ({"pooling": 0.5, "intervention_step": 50}, "late intervention"),
        ({"population": "asymmetric", "model_eta": [0.01, 0.05, 0.05, 0.05]}, "unequal"),
        ({"population": [{"position": 0.5}, {"position": 0.7}], "eta": 0.05, "lambda": 0.01}, "kink"),
        ({"population": [{"position": 1}], "lambda": 0}, "edge"),
        ({"models": 200, "model_eta": np.linspace(0.01, 0.1, 200).tolist()}, "limit"),
    ],
)
def test_a_scenario_outside_the_theory_gets_a_reason_and_no_number(changes, reason):
    verdict = threshold(**changes).summary()
    assert reason in verdict.pop("note")
    assert set(verdict.values()) == {None}
