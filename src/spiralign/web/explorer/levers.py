"""The levers against a spiral: how much of each stops it, and what that costs in users' fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from spiralign.market import Scenario, simulate
from spiralign.market.odds import LEVERS
from spiralign.market.simulation import Simulation
from spiralign.market.stopping import for_confirming, least_to_stop, parting
from spiralign.market.theory import Linearised, Threshold, moments_of
from spiralign.web.explorer.controls import SLIDERS, Market

_MAX_RATE = 2  # of eta + lambda, above which the update is unstable


@dataclass(frozen=True)
class Lever:
    """A change of one lever that the page offers."""

    name: str
    target: Market | None = None
    """The market after the change, or None if no value of this lever stops the spiral."""
    fit_cost: float | None = None
    """How much further users end from their answers with more of the lever than with less."""


def offered_levers(market: Market, theory: Threshold) -> list[str]:
    """Return the names of all levers if the market spirals, and else of those that are in use."""
    return [name for name in LEVERS if theory.spirals or market.values[name]]


def _least_to_stop(market: Market, name: str, simulated: Callable[[Scenario], Simulation]) -> Market | None:
    """Return `market` with the slider `name` at a position that stops the spiral, or None if none does.

    The search is over the slider's own positions, so a value is never rounded after it was tested.
    """
    per_unit, moments = round(1 / SLIDERS[name].step), moments_of(market.scenario)
    end = _MAX_RATE - market.values["eta"] if name == "lambda" else 1
    values = [step / per_unit for step in range(int(market.values[name] * per_unit), int(end * per_unit) + 1)]

    def stops_in_theory(value: float) -> bool:
        return Linearised(market.changed({name: value}).scenario, moments).growth() <= 0

    def stops_in_simulation(value: float) -> bool:
        return parting(simulated(for_confirming(market.changed({name: value}).scenario)).runs) <= 0

    least = least_to_stop(values, stops_in_theory, stops_in_simulation)
    return None if least is None else market.changed({name: least})


def priced_levers(market: Market, theory: Threshold) -> list[Lever]:
    """Return each lever at the value that stops the spiral. With no spiral, switch off each one in use."""
    simulated = cache(simulate)

    def priced(name: str) -> Lever:
        target = _least_to_stop(market, name, simulated) if theory.spirals else market.changed({name: 0})
        if target is None:
            return Lever(name)
        rise = simulated(target.scenario).user_distance - simulated(market.scenario).user_distance
        return Lever(name, target, rise if theory.spirals else -rise)

    return [priced(name) for name in offered_levers(market, theory)]
