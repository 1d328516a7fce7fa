"""`threshold`: whether small differences between models grow. docs/threshold.md has the derivation."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spiralign.core.display import card
from spiralign.core.keywords import UNSET, checked_keywords, given_settings
from spiralign.market.moments import Moments
from spiralign.market.population import Mixture
from spiralign.market.scenario import FeedbackSource, Population, Positions, Scenario, scenario_with

MAX_STATES = 128  # distinct models times dimensions
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Threshold:
    """Whether a market spirals, by linear stability analysis.

    A value that does not exist is None, and `note` says why.
    """

    critical_alpha: float | None = None
    """The alpha above which differences grow."""
    growth_rate: float | None = None
    """The fraction by which a small difference grows in one step."""
    spirals: bool | None = None
    pooling_to_stop: float | None = None
    """The least `pooling` at which differences do not grow, all else the same."""
    lambda_to_stop: float | None = None
    """The least lambda, shared by all models, at which they do not."""
    note: str | None = None

    def _repr_html_(self) -> str:
        verdict = {True: "This market spirals", False: "This market does not spiral", None: "No verdict"}
        values = {name: value for name, value in self.summary().items() if name not in ("spirals", "note")}
        return card(verdict[self.spirals], values, notes=[self.note])

    def summary(self) -> dict[str, Any]:
        return asdict(self)


class OutsideTheory(Exception):
    """The scenario has no common resting point around which the market is linear."""


def repeat_memory(rho: float, models: int) -> float:
    """Return the part of an audience's make-up that survives a step, q = (e^rho - 1) / (M + e^rho - 1)."""
    return -math.expm1(-rho) / (1 + (models - 1) * math.exp(-rho))


def moments_of(scenario: Scenario) -> Moments:
    return Moments(Mixture.of(scenario.population, scenario.n_dimensions), scenario.majority)


class Linearised:
    """The mean-field market near the point where all models agree."""

    def __init__(self, scenario: Scenario, moments: Moments | None = None) -> None:
        if scenario.models == 1:
            raise OutsideTheory("one model has no other to differ from")
        if scenario.intervention_step > 1:
            raise OutsideTheory("the models may be far apart by the time a late intervention starts")
        self.scenario, self.spillover = scenario, scenario.spillover_matrix
        self.moments = moments or moments_of(scenario)
        self._sorting = cache(lambda *point: self.moments.sorting(np.array(point), scenario.balance))
        self._parts = cache(self._drive_and_decay)

        # Two models of each kind show every mode of the full Jacobian, so they stand for the rest.
        kinds = Counter(zip(scenario.etas, scenario.lambdas, scenario.members, strict=True))
        rows = [
            (*kind, n / min(n, 2) / scenario.models) for kind, n in kinds.items() for _ in range(min(n, 2))
        ]
        self.etas, self.lambdas, self.members, self.shares = np.array(rows).T
        if len(rows) * len(self.spillover) > MAX_STATES:
            raise OutsideTheory(f"distinct models times dimensions exceeds the limit of {MAX_STATES}")

    def _sorting_at_rest(self, lambdas: NDArray) -> NDArray:
        """Return the sorting matrix C at the fixed point, where eta * spillover * (mean - z) = lambda * z."""
        mean, identity = self.moments.mean, np.eye(len(self.spillover))
        drives = self.etas[:, None, None] * self.spillover
        left, right = np.vstack(drives + lambdas[:, None, None] * identity), np.hstack(drives @ mean)
        point = np.linalg.lstsq(left, right)[0].round(12)
        if np.abs(left @ point - right).max() > 1e-9:
            raise OutsideTheory(
                "with unequal eta / lambda and an off-centre population, models part at any alpha"
            )
        if np.abs(point).max() >= 1:
            raise OutsideTheory("the models come to rest on the edge of the scale")
        on_kink = self.moments.has_atom_at(point) and self.etas.any()
        if on_kink and (self.scenario.n_groups > 1 or np.abs(point - mean).max() > 1e-9):
            raise OutsideTheory("some users sit exactly where the models rest, and utility has a kink there")
        return self._sorting(*point)

    def _drive_and_decay(self, pooling: float, lambda_: float | None) -> tuple[NDArray, NDArray]:
        """Return the two parts of a step's Jacobian: sorting for each unit of alpha, and the rest."""
        scenario, size = self.scenario, len(self.etas)
        lambdas = self.lambdas if lambda_ is None else np.full(size, lambda_)
        sorting = self._sorting_at_rest(lambdas) * (scenario.feedback != "shuffled")

        pool = self.members * self.shares / (self.members @ self.shares)
        routing = np.eye(size) + pooling * self.members[:, None] * (pool - np.eye(size))
        feedback_weights = np.diag(self.etas) @ routing @ (np.eye(size) - self.shares)
        drive = np.kron(_without_rounding(feedback_weights), _without_rounding(self.spillover @ sorting))
        identity = np.eye(len(self.spillover))
        decay = np.kron(np.diag(1 - lambdas), identity) - np.kron(np.diag(self.etas), self.spillover)
        if np.ptp(self.etas) == np.ptp(lambdas) == 0:  # a shift of all models together is no difference
            against_last = np.kron(np.hstack([np.eye(size - 1), -np.ones((size - 1, 1))]), identity)
            drive, decay = (against_last @ part[:, : -len(identity)] for part in (drive, decay))
        return drive, decay

    def growth(
        self, alpha: float | None = None, pooling: float | None = None, lambda_: float | None = None
    ) -> float:
        """Return the spectral radius of one step, less 1. Given values replace the scenario's."""
        scenario = self.scenario
        alpha = (scenario.alpha if alpha is None else alpha) * (1 - scenario.personalization)
        drive, decay = self._parts(scenario.pooled_share if pooling is None else pooling, lambda_)
        drive = min(alpha, 1e30) * drive
        q = repeat_memory(scenario.rho, scenario.models)
        step = decay + (1 - q**2) * drive
        if q and drive.any():  # audiences lag behind the models, which adds a second state
            step = np.block([[step, q * np.eye(len(step))], [(1 - q**2) * drive, q * np.eye(len(step))]])
        return float(np.abs(np.linalg.eigvals(step)).max() - 1)

    def critical_alpha(self) -> float | None:
        return _first_positive(lambda alpha: self.growth(alpha=alpha) - _ROUNDING, [0, *np.logspace(0, 6, 7)])


def _without_rounding(matrix: NDArray) -> NDArray:
    """Return `matrix` with its rounding errors set to 0, since a huge alpha would magnify them."""
    return np.where(np.abs(matrix) < 1e-14, 0, matrix)


def _first_positive(function: Callable[[float], float], candidates: Iterable[float]) -> float | None:
    """Return the least value at which `function` is above 0, or None if it is at none of the `candidates`.

    The rising `candidates` bracket the root, which false position then refines. A step that fails to halve
    the bracket is followed by a bisection. SciPy's root finders take longer to import than this to run.
    """
    low, at_low = None, 0.0
    for high in candidates:
        if (at_high := function(high)) > 0:
            break
        low, at_low = high, at_high
    else:
        return None
    last_width = math.inf
    while low is not None and (width := high - low) > (tolerance := 1e-10 * max(high, 0.01)):
        interpolates = width < last_width / 2 and at_low > -math.inf
        fraction = at_low / (at_low - at_high) if interpolates else 0.5
        middle = min(max(low + fraction * width, low + tolerance / 2), high - tolerance / 2)
        if (at_middle := function(middle)) > 0:
            high, at_high = middle, at_middle
        else:
            low, at_low = middle, at_middle
        last_width = width if interpolates else math.inf
    return float(high)


def critical_alpha(scenario: Scenario) -> float | None:
    """Return `threshold(scenario).critical_alpha`, without computing the rest of the verdict."""
    try:
        return Linearised(scenario).critical_alpha()
    except OutsideTheory:
        return None


@checked_keywords()
def threshold(
    scenario: Scenario | None = None,
    *,
    alpha: float = UNSET,
    eta: float = UNSET,
    lambda_: float = UNSET,
    rho: float = UNSET,
    users: int = UNSET,
    models: int = UNSET,
    steps: int = UNSET,
    replications: int = UNSET,
    seed: int = UNSET,
    feedback_noise: float = UNSET,
    initial_spread: float = UNSET,
    initial_positions: Positions | None = UNSET,
    population: Population = UNSET,
    dimensions: int | None = UNSET,
    spillover: Sequence[Sequence[float]] | None = UNSET,
    model_eta: Sequence[float] | None = UNSET,
    model_lambda: Sequence[float] | None = UNSET,
    majority: float = UNSET,
    training_noise: float = UNSET,
    feedback: FeedbackSource = UNSET,
    pooling: float = UNSET,
    coalition: Sequence[int] | None = UNSET,
    balance: float = UNSET,
    personalization: float = UNSET,
    added_lambda: float = UNSET,
    intervention_step: int = UNSET,
) -> Threshold:
    """Say from theory whether `scenario` spirals, and find the least pooling or lambda that would stop it.

    The default scenario is the paper's benchmark, and the keywords are those of `simulate`. The verdict is
    for many users and for models that start close together.
    """
    changes = given_settings(Scenario, locals())
    return _verdict(scenario_with(scenario, changes))


def _verdict(scenario: Scenario) -> Threshold:
    try:
        market = Linearised(scenario)
        growth, alpha = market.growth(), market.critical_alpha()
    except OutsideTheory as reason:
        return Threshold(note=f"Outside the theory: {reason}. Simulate this scenario instead.")

    def decay_rate(**lever: float) -> float:
        try:
            return _ROUNDING - market.growth(**lever)
        except OutsideTheory:
            return -math.inf

    pooling = _first_positive(lambda value: decay_rate(pooling=value), np.linspace(0, 1, 11))
    stable_lambdas = (2 - market.etas.max()) * np.geomspace(1e-3, 1, 13)
    lambda_ = _first_positive(lambda value: decay_rate(lambda_=value), [0, *stable_lambdas])
    missing = {
        "No alpha makes these models spiral.": alpha,
        "No amount of pooling within this coalition stops the spiral.": pooling,
        "No lambda that keeps the update stable stops the spiral.": lambda_,
    }
    note = " ".join(sentence for sentence, value in missing.items() if value is None)
    return Threshold(alpha, growth, growth > _ROUNDING, pooling, lambda_, note or None)
