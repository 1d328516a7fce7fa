"""The market under uncertainty: the chance of a spiral, and how much of each lever stops it.

The chance comes from the linear theory. By it, persistence multiplies alpha by a factor k, and a market
spirals when that product exceeds the critical alpha without persistence. Sizes and costs are simulated, and
so is each lever's value before it is given.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spiralign.market.beliefs import Choosing, Interval, normal_quantiles
from spiralign.market.engine import Runs, run_scenarios
from spiralign.market.fit import user_distance
from spiralign.market.scenario import Scenario, scenario_with
from spiralign.market.stopping import for_confirming, least_to_stop, parting
from spiralign.market.theory import Linearised, OutsideTheory, moments_of, repeat_memory

CONFIDENCE = 0.95
LEVERS = ("pooling", "lambda", "balance", "personalization")
MAX_ETA = 1.0
"""A model that reaches its feedback in one step. A larger estimate counts as this."""
_ETAS, _ETA_NODES = 400, 5
_STEPS_IN_ONE = 1000  # levers are rounded up to three decimals
_MARKETS, _STRIDE = 32, 13  # the stride spreads the markets evenly over eta and over alpha
_REPLICATIONS, _LEVER_REPLICATIONS = 20, 4
_CLOSE_CALLS = 4  # the markets nearest to parting under a lever, which get all of _REPLICATIONS
_NEVER = 1e300


@dataclass(frozen=True)
class Odds:
    values: dict[str, Any]
    """The chance of a spiral, the outcomes at the last step with their intervals, and what they rest on."""
    levers: pd.DataFrame
    """One row a lever: the least value that stops the spiral, and its cost. Empty if none is needed."""
    trajectory: pd.DataFrame
    """One row a step: each outcome's mean over the possible markets, and its middle 95%."""


def _etas(eta: Interval, count: int) -> NDArray:
    return np.minimum(eta.at(normal_quantiles(count)), MAX_ETA)


def effective_alphas(choosing: Choosing, models: int) -> NDArray:
    """Return each alpha times the factor k by which its rho strengthens sorting."""
    return choosing.alphas * [1 + repeat_memory(rho, models) for rho in choosing.rhos]


def _setting(lever: str, value: float) -> dict[str, Any]:
    if lever == "lambda":
        return {"lambda_": value, "model_lambda": None, "added_lambda": 0.0}
    return {lever: value}


class _Chance:
    def __init__(self, scenario: Scenario, eta: Interval, choosing: Choosing) -> None:
        self._scenario, self._moments = scenario, moments_of(scenario)
        self._etas = _etas(eta, _ETAS)
        self._alphas = np.sort(effective_alphas(choosing, scenario.models))

    def critical_alphas(self, changes: dict[str, Any]) -> NDArray:
        """Return the critical alpha at each positive eta. Being nearly linear in 1 / eta, it interpolates."""
        if not len(inverses := 1 / self._etas[self._etas > 0]):
            return inverses
        nodes = np.unique(np.geomspace(inverses.min(), inverses.max(), _ETA_NODES))
        markets = (
            self._scenario.model_copy(update=changes | {"eta": 1 / node, "rho": 0.0}) for node in nodes
        )
        solved = [Linearised(market, self._moments).critical_alpha() for market in markets]
        return np.interp(inverses, nodes, [_NEVER if alpha is None else alpha for alpha in solved])

    def of_spiral(self, changes: dict[str, Any], alphas: NDArray | None = None) -> float:
        alphas = self._alphas if alphas is None else np.sort(alphas)
        above = len(alphas) - np.searchsorted(alphas, self.critical_alphas(changes), side="right")
        return float(above.sum() / (len(alphas) * _ETAS))


def _possible_markets(scenario: Scenario, eta: Interval, choosing: Choosing) -> list[dict[str, Any]]:
    """Return equally likely values of eta, alpha and rho, which cover their ranges evenly."""
    order = np.argsort(effective_alphas(choosing, scenario.models))
    places = (np.arange(_MARKETS) * _STRIDE % _MARKETS + 0.5) / _MARKETS
    picks = order[(places * len(order)).astype(int)]
    return [
        {"eta": value, "alpha": choosing.alphas[pick], "rho": choosing.rhos[pick]}
        for value, pick in zip(_etas(eta, _MARKETS), picks, strict=True)
    ]


class _Markets:
    """The possible markets. It simulates each scenario once, since equal markets and levers recur."""

    def __init__(self, scenario: Scenario, eta: Interval, choosing: Choosing) -> None:
        self._scenario, self._markets = scenario, _possible_markets(scenario, eta, choosing)
        self._ends: dict[Scenario, Runs] = {}

    def scenarios(self, changes: dict[str, Any], replications: int) -> list[Scenario]:
        """Return each market with `changes`, and with no more than that many replications."""
        fewer = {"replications": min(self._scenario.replications, replications)}
        return [scenario_with(self._scenario, market | changes | fewer) for market in self._markets]

    def _simulated(self, scenarios: Sequence[Scenario]) -> list[Runs]:
        new = [scenario for scenario in dict.fromkeys(scenarios) if scenario not in self._ends]
        if new:
            self._ends |= zip(new, run_scenarios(new, every_step=False), strict=True)
        return [self._ends[scenario] for scenario in scenarios]

    def share_parting(self, changes: dict[str, Any]) -> float:
        """Return the share of the markets in which simulated models end further apart than they began."""
        quick, full = (
            list(map(for_confirming, self.scenarios(changes, replications)))
            for replications in (_LEVER_REPLICATIONS, _REPLICATIONS)
        )
        partings = dict(zip(full, map(parting, self._simulated(quick)), strict=True))
        closest = sorted(partings, key=partings.__getitem__)[-_CLOSE_CALLS:]
        partings |= zip(closest, map(parting, self._simulated(closest)), strict=True)
        return sum(partings[scenario] > 0 for scenario in full) / len(full)

    def user_distance(self, changes: dict[str, Any]) -> float:
        """Return the users' distance from their answers, on average over the markets."""
        scenarios = self.scenarios(changes, _LEVER_REPLICATIONS)
        ends = (run.z[:, -1] for run in self._simulated(scenarios))
        return float(np.mean(list(map(user_distance, scenarios, ends, strict=True))))


def _least_to_stop(lever: str, chance: _Chance, markets: _Markets) -> float:
    """Return the least value of `lever` at which a spiral is unlikely enough, or NaN if there is none."""
    least = least_to_stop(
        [step / _STEPS_IN_ONE for step in range(_STEPS_IN_ONE + 1)],
        lambda value: chance.of_spiral(_setting(lever, value)) <= 1 - CONFIDENCE,
        lambda value: markets.share_parting(_setting(lever, value)) <= 1 - CONFIDENCE,
    )
    return np.nan if least is None else least


def _trajectory(runs: Sequence[Runs]) -> pd.DataFrame:
    columns: dict[str, NDArray] = {}
    for name in runs[0].outcomes:
        means = np.array([run.outcomes[name].mean(0) for run in runs])
        low, high = np.quantile(means, [0.025, 0.975], axis=0)
        columns |= {name: means.mean(0), f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(columns).rename_axis("step").reset_index()


def _lever_costs(markets: _Markets, values: dict[str, float]) -> pd.DataFrame:
    rows = [
        (lever, value, np.nan if np.isnan(value) else markets.user_distance(_setting(lever, value)))
        for lever, value in values.items()
    ]
    table = pd.DataFrame(rows, columns=["lever", "value", "user_distance"])
    return table.assign(fit_cost=table["user_distance"] - (markets.user_distance({}) if values else 0))


def market_odds(scenario: Scenario, eta: Interval, choosing: Choosing) -> Odds:
    """Carry the uncertainty of eta, alpha and rho through `scenario`, whose own values of them are unused."""
    scenario = scenario.model_copy(update={"model_eta": None})
    chance, markets, stopping = _Chance(scenario, eta, choosing), _Markets(scenario, eta, choosing), {}
    values: dict[str, Any] = {"alpha_source": choosing.alpha_source, "rho_source": choosing.rho_source}
    try:
        values["chance_of_spiral"] = chance.of_spiral({})
        values["chance_without_persistence"] = chance.of_spiral({}, choosing.alphas)
    except OutsideTheory as reason:
        values |= dict.fromkeys(("chance_of_spiral", "chance_without_persistence"), np.nan)
        values["outside_theory"] = str(reason)
    if values["chance_of_spiral"] > 1 - CONFIDENCE:
        stopping = {lever: _least_to_stop(lever, chance, markets) for lever in LEVERS}
    needless = np.nan if np.isnan(values["chance_of_spiral"]) else 0.0
    values |= {f"{lever}_to_stop": stopping.get(lever, needless) for lever in ("pooling", "lambda")}

    trajectory = _trajectory(run_scenarios(markets.scenarios({}, _REPLICATIONS), every_step=True))
    last = trajectory.iloc[-1].drop("step").rename(lambda name: name.replace("diff", "final_diff"))
    values |= {
        "steps": scenario.steps,
        "initial_differentiation": trajectory["differentiation"].iloc[0],
        **last,
    }
    return Odds({"outside_theory": ""} | values, _lever_costs(markets, stopping), trajectory)
