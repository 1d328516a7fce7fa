"""The geometry of the explorer's four plots, which plots.html draws as SVG.

Coordinates are percentages of a plot's width and height, so a plot fits any screen and its text keeps its
size. Each axis is taken from the data, or spans all possible values.
"""

import math
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spiralign.market import Scenario
from spiralign.market.population import Mixture
from spiralign.market.simulation import Simulation
from spiralign.market.theory import Threshold, critical_alpha
from spiralign.report.palette import COLOURS

Plot = dict[str, Any]
_MOST_POINTS = 101
_NEVER = 1e12  # stands for the critical alpha of a market that no alpha makes spiral
_USERS_DRAWN, _BINS = 100_000, 51
_ROW_HEIGHT, _HEIGHT = 16, 200  # in pixels
_ZERO_STRIP = 14  # the percentage of the phase diagram's width that sets eta = 0 apart from its log scale


@dataclass(frozen=True)
class Axis:
    """A linear scale from `first`, at the left or the top, to `last`."""

    first: float
    last: float
    labels: dict[float, str]

    def at(self, values: ArrayLike) -> NDArray:
        return 100 * (np.asarray(values) - self.first) / (self.last - self.first)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(float(self.at(value)), label) for value, label in self.labels.items()]


_POLITICS = Axis(-1, 1, {-1: "−1", -0.5: "−0.5", 0: "0", 0.5: "0.5", 1: "1"})


def _short_number(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:g}M"
    return f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"


def _round_ticks(largest: float) -> dict[float, str]:
    """Return at most six round numbers from 0, of which the last is at least `largest`."""
    power = 10 ** math.floor(math.log10(largest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= largest)
    values = [index * step for index in range(math.ceil(largest / step) + 1)]
    return {value: _short_number(value) for value in values}


def _upward_axis(largest: float) -> Axis:
    labels = _round_ticks(largest)
    return Axis(max(labels), 0, labels)


def _steps(scenario: Scenario) -> tuple[Axis, NDArray]:
    """Return the axis of time, and the steps that are drawn."""
    labels = _round_ticks(max(scenario.steps, 5))
    return Axis(0, max(labels), labels), np.unique(np.linspace(0, scenario.steps, _MOST_POINTS).astype(int))


def _points(x: ArrayLike, y: ArrayLike) -> str:
    """Return the `points` of an SVG polyline, without those that are undefined."""
    pairs = np.column_stack([np.asarray(x), np.asarray(y)]).tolist()
    return " ".join(f"{left:.2f},{top:.2f}" for left, top in pairs if not math.isnan(top))


def _first_run(simulation: Simulation) -> list[tuple[int, str]]:
    """Return the first replication's models from left to right at the end, each with its colour."""
    return list(zip(np.argsort(simulation.runs.z[0, -1, :, 0]), cycle(COLOURS)))


def _users(scenario: Scenario) -> str:
    """Return the outline of a histogram of the users' positions."""
    x = np.empty((scenario.n_dimensions, _USERS_DRAWN))
    Mixture.of(scenario.population, scenario.n_dimensions).draw(np.random.default_rng(0), x)
    counts, edges = np.histogram(x[0], _BINS, (-1, 1))
    heights = 100 * (1 - counts / counts.max())
    return _points(_POLITICS.at(edges.repeat(2)), [100, *heights.repeat(2), 100])


def paths_plot(simulation: Simulation) -> Plot:
    """Return each model's path in the first replication, with time running down from the users."""
    time, steps = _steps(simulation.scenario)
    z = simulation.runs.z[0, :, :, 0]
    lines = [
        (_points(_POLITICS.at(z[steps, model]), time.at(steps)), colour)
        for model, colour in _first_run(simulation)
    ]
    description = (
        f"The models start between {z[0].min():z.2f} and {z[0].max():z.2f}, and end between "
        f"{z[-1].min():z.2f} and {z[-1].max():z.2f}."
    )
    users = _users(simulation.scenario)
    return {"x": _POLITICS.ticks, "y": time.ticks, "lines": lines, "users": users, "description": description}


def distance_plot(simulation: Simulation) -> Plot:
    """Return differentiation and segregation over time, each with its 95% interval."""
    time, steps = _steps(simulation.scenario)
    table, names = simulation.trajectory.iloc[steps], ("differentiation", "segregation")
    distance = _upward_axis(max(0.4, table[[f"{name}_high" for name in names]].max().max()))
    x, curves = time.at(steps), {}
    for name in names:
        mean, low, high = (distance.at(table[name + end]) for end in ("", "_low", "_high"))
        curves[name] = {"line": _points(x, mean), "band": _points([*x, *x[::-1]], [*low, *high[::-1]])}
    description = (
        f"The distance between models goes from {simulation.initial_differentiation:.3f} to "
        f"{simulation.final_differentiation:.3f}, and the audiences' spread ends at "
        f"{simulation.segregation:.3f}."
    )
    return {"x": time.ticks, "y": distance.ticks, "curves": curves, "description": description}


def audiences_plot(simulation: Simulation) -> Plot:
    """Return each model beside its audience at the end. Each has a row, so no two labels can meet."""
    runs, models = simulation.runs, _first_run(simulation)
    rows, ticks, sentences = [], [], []
    for index, (model, colour) in enumerate(models):
        position, audience = runs.z[0, -1, model, 0], runs.audience_position[0, model]
        top, share = 100 * (index + 0.5) / len(models), f"{runs.audience[0, model]:.0%}"
        has_users = not math.isnan(audience)
        places = {"model": _POLITICS.at(position), "audience": _POLITICS.at(audience) if has_users else None}
        rows.append({"top": top, "colour": colour} | places)
        ticks.append((top, share))
        users = f"{share} of the users, on average at {audience:z.2f}" if has_users else "no users"
        sentences.append(f"A model at {position:z.2f} has {users}.")
    height = max(_HEIGHT, _ROW_HEIGHT * len(models))
    return {
        "x": _POLITICS.ticks,
        "y": ticks,
        "rows": rows,
        "height": height,
        "description": " ".join(sentences),
    }


def tipping_alphas(scenario: Scenario, theory: Threshold, etas: NDArray) -> NDArray:
    """Return the critical alpha at each of the rising `etas`, or a huge one where there is none.

    For users who are centred on 0 it is linear in 1 / eta, and for others nearly so. It is therefore solved
    at a few etas and interpolated. One of those is the scenario's, so the diagram agrees with the verdict.
    """
    nodes = np.geomspace(etas[0], etas[-1], 2 if scenario.has_default("population") else 9)
    solved = {eta: critical_alpha(scenario.model_copy(update={"eta": eta})) for eta in nodes}
    if scenario.eta:
        solved[scenario.eta] = theory.critical_alpha
    falling = sorted(solved, reverse=True)
    alphas = np.nan_to_num(np.array([solved[eta] for eta in falling], float), nan=_NEVER)
    return np.asarray(np.interp(1 / etas, 1 / np.array(falling), alphas))


def phase_plot(scenario: Scenario, theory: Threshold) -> Plot:
    """Return the region of eta and alpha in which markets spiral, and this market's place."""
    smallest, largest = min(0.001, scenario.eta or 1), max(1, scenario.eta)
    powers = range(math.floor(math.log10(smallest)), 1)
    labels: dict[float, str] = {
        power: f"{10.0**power:g}" for power in powers[:: -1 if len(powers) < 5 else -2]
    }
    log_eta = Axis(powers[0], math.log10(largest), labels)
    alpha = _upward_axis(max(10, 1.05 * scenario.alpha))

    def across(logs: ArrayLike) -> NDArray:
        return _ZERO_STRIP + log_eta.at(logs) * (1 - _ZERO_STRIP / 100)

    etas = np.union1d(np.geomspace(10.0 ** powers[0], largest, _MOST_POINTS), [scenario.eta])
    etas = etas[(etas > 0) & ((etas + scenario.lambdas.max() <= 2) | (etas == scenario.eta))]
    region = ""
    if theory.spirals is not None and len(etas):
        x, y = across(np.log10(etas)), alpha.at(tipping_alphas(scenario, theory, etas))
        if (y > 0).any():
            region = _points([x[0], *x, x[-1]], [-100, *y.clip(min=-100), -100])

    side = {True: "inside the shaded region", False: "in no shaded region", None: "where theory is silent"}
    where = f"at eta {scenario.eta:g} and alpha {scenario.alpha:g}, lies {side[theory.spirals]}"
    return {
        "x": [(0, "0"), *((float(across(power)), label) for power, label in log_eta.labels.items())],
        "y": alpha.ticks,
        "zero_strip": _ZERO_STRIP,
        "region": region,
        "place": (across(math.log10(scenario.eta)) if scenario.eta else 0, alpha.at(scenario.alpha)),
        "description": f"This market, {where}.",
    }
