"""The least amount of a lever that stops a spiral: found by the theory, and confirmed by simulation.

The theory is about small differences. Models that start some way apart can still part where it says that they
do not, above all with strong persistence.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from spiralign.core.errors import InputError
from spiralign.market.engine import Runs
from spiralign.market.scenario import Scenario
from spiralign.market.theory import OutsideTheory


def for_confirming(scenario: Scenario) -> Scenario:
    """Return `scenario` without random moves or a start at one point, which part models with no spiral."""
    return scenario.with_defaults("training_noise", "initial_spread", "initial_positions")


def parting(runs: Runs) -> float:
    """Return how much further apart the models end than they began, on average over the replications."""
    means = runs.outcomes["differentiation"].mean(0)
    return float(means[-1] - means[0])


def least_to_stop(
    values: Sequence[float],
    stops_in_theory: Callable[[float], bool],
    stops_in_simulation: Callable[[float], bool],
) -> float | None:
    """Return the least of the rising `values` that passes both tests, or None if none is found.

    A value that the market or the theory refuses does not pass. Usually only one value is simulated.
    """

    def passes(value: float, *tests: Callable[[float], bool]) -> bool:
        try:
            return all(test(value) for test in tests)
        except InputError, OutsideTheory:
            return False

    def stops(value: float) -> bool:
        return passes(value, stops_in_theory, stops_in_simulation)

    index = bisect_left(values, True, key=lambda value: passes(value, stops_in_theory))
    if index < len(values) and not stops(values[index]):
        index = bisect_left(values, True, index + 1, key=stops)
    return values[index] if index < len(values) else None
