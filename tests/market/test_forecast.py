"""The chance of a spiral, against a plain count over many drawn markets."""

import json

import numpy as np
import pandas as pd
import pytest

import spiralign

SMALL = {"users": 300, "steps": 40, "replications": 2}
FLAGS = [part for key, value in SMALL.items() for part in (f"--{key}", value)]
ALPHAS = np.arctanh([0.103, 0.199])[:, None] / [0.05, 0.1]


def spirals(eta, alpha, rho, pooling=0.0, lambda_=0.01):
    """The formula of docs/threshold.md, for the benchmark's users."""
    k = 1 + np.expm1(rho) / (3 + np.exp(rho))
    return eta * (alpha * k * (1 - pooling) * 0.4109 - 1) > lambda_


def test_the_chance_and_the_levers_agree_with_drawing_from_the_papers_anchors(command):
    code, out, _ = command("forecast", *FLAGS, "--json")
    result, rng = json.loads(out), np.random.default_rng(0)
    market, levers = result["markets"][0], pd.DataFrame(result["levers"]).set_index("lever")
    draws = (
        rng.normal(0.0435, 0.0265 / 1.96, 10**5),
        rng.choice(ALPHAS.ravel(), 10**5),
        rng.choice([0, 1.994], 10**5),
    )
    assert code == 0 and result["findings"][0].startswith(
        "In the simulated market, the chance of a spiral is 46%"
    )
    assert market["chance_of_spiral"] == pytest.approx(spirals(*draws).mean(), abs=0.01)
    assert market["chance_without_persistence"] == pytest.approx(spirals(*draws[:2], 0).mean(), abs=0.01)
    for lever, name, less in (("pooling", "pooling", 0.01), ("lambda", "lambda_", 0.003)):
        value = levers["value"][lever]
        assert (
            spirals(*draws, **{name: value}).mean() < 0.052 < spirals(*draws, **{name: value - less}).mean()
        )
        assert market[f"{lever}_to_stop"] == value
    assert levers["fit_cost"]["personalization"] < 0 < levers["fit_cost"]["pooling"]
    assert market["amplification_low"] < 1 < market["amplification_high"]


@pytest.mark.parametrize("market", [{"population": "asymmetric"}, {"majority": 2, "coalition": [0, 1]}])
def test_without_uncertainty_the_levers_are_those_of_the_threshold_rounded_up(market):
    known = market | {"alpha": 5, "rho": 1}
    forecast, verdict = (
        spiralign.forecast(eta=(0.05, 0.05), changes=SMALL | known),
        spiralign.threshold(**known),
    )
    row = forecast.markets.iloc[0]
    assert row["chance_of_spiral"] == 1
    for name in ("pooling_to_stop", "lambda_to_stop"):
        exact = getattr(verdict, name)
        assert np.isnan(row[name]) if exact is None else 0 <= row[name] - exact < 0.001


def test_a_lever_is_raised_past_the_theorys_value_until_simulated_models_no_longer_part():
    market = {"alpha": 7.48, "rho": 2.75, "pooling": 0.16, "lambda_": 0.007, "replications": 20}
    levers = spiralign.forecast(eta=(0.13, 0.13), changes=market).levers
    value = levers.set_index("lever")["value"]["balance"]

    def parts(balance):
        result = spiralign.simulate(eta=0.13, balance=balance, **market)
        return result.final_differentiation > result.initial_differentiation

    assert not parts(value)
    assert parts(value - 0.001)
    assert not spiralign.threshold(eta=0.13, balance=value - 0.02, **market).spirals


def test_a_market_that_cannot_spiral_needs_no_lever_and_one_outside_the_theory_gets_no_chance():
    assert "under 1%. No lever is needed" in spiralign.forecast(changes=SMALL | {"alpha": 1}).findings[0]
    late = spiralign.forecast(changes=SMALL | {"pooling": 0.5, "intervention_step": 9})
    assert "cannot be computed" in late.findings[0] and late.markets["chance_of_spiral"].isna().all()


def test_a_choice_experiments_fit_replaces_the_anchors(tmp_path, without_figures):
    def fitted(distance):
        choices = spiralign.simulate_choices(distance=distance, alpha=2.5, rho=0.5, participants=100)
        choices.table.to_csv(tmp_path / "choices.csv", index=False)
        return spiralign.fit_choices(tmp_path / "choices.csv", tmp_path / "fit")

    run = fitted(0.2)
    forecast, fit = (
        spiralign.forecast(fit=run.folder, eta=(0.05, 0.05), changes=SMALL),
        run.tables["fit"].iloc[0],
    )
    errors = np.array([fit[f"{name}_high"] - fit[name] for name in ("alpha", "rho")]) / 1.96
    covariance = np.outer(errors, errors) * np.where(np.eye(2), 1, fit["correlation"])
    draws = np.random.default_rng(0).multivariate_normal([fit["alpha"], fit["rho"]], covariance, 10**5)
    assert forecast.markets["chance_of_spiral"].item() == pytest.approx(
        spirals(0.05, *draws.T).mean(), abs=0.02
    )
    assert "simulated participants, not people" in forecast.findings[-1]
    with pytest.raises(spiralign.InputError, match="has no alpha"):
        spiralign.forecast(fit=fitted(0.01).folder)


@pytest.mark.parametrize(
    "flags", [("--eta", "0.1"), ("--eta", "0,0.1"), ("--eta", "0.2,nan"), ("--fit", ".")]
)
def test_bad_input_is_refused(command, flags):
    assert command("forecast", *flags)[0] == 2
