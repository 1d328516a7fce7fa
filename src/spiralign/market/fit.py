"""How well users are served: their mean distance from the answers that they get. A lever's cost is its rise.

Axes are R replications, N users, M models and D dimensions.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from spiralign.market.population import Component, Mixture
from spiralign.market.scenario import Scenario

_USERS, _THINNING = 512, 64
_MOST_REPLICATIONS = 1000
_CHUNK_CELLS = 2**20


@lru_cache(maxsize=4)
def _typical_users(population: tuple[Component, ...], dimensions: int) -> NDArray:
    """Return users [N, D] who stand for the population: evenly spaced ones of a larger, sorted sample."""
    x = np.empty((dimensions, _USERS * _THINNING))
    Mixture.of(population, dimensions).draw(np.random.default_rng(0), x)
    return x.T[np.argsort(x[0])[_THINNING // 2 :: _THINNING]]


def _settled_shares(distances: NDArray, alpha: float, rho: float) -> NDArray:
    """Return how often a user takes each model [..., M] in the long run, while the models stand still.

    Repeat choice is a reversible Markov chain. With Eq. 11's shares p at rho 0, it spends a time
    proportional to p * (1 + (e^rho - 1) * p) with each model.
    """
    weights = np.exp(-alpha * (distances - distances.min(-1, keepdims=True)))
    shares = weights / weights.sum(-1, keepdims=True)
    settled = shares * (math.exp(-rho) - math.expm1(-rho) * shares)
    return settled / settled.sum(-1, keepdims=True)


def user_distance(scenario: Scenario, z: NDArray) -> float:
    """Return the users' expected distance from their answers, among models that stay at `z` [R, M, D]."""
    x, z = _typical_users(scenario.population, scenario.n_dimensions), z[:_MOST_REPLICATIONS]
    total = 0.0
    for chunk in np.array_split(z, min(len(z), math.ceil(z.size * len(x) / _CHUNK_CELLS))):
        distances = np.linalg.norm(x[:, None] - chunk[:, None], axis=-1) * (1 - scenario.personalization)
        total += (_settled_shares(distances, scenario.alpha, scenario.rho) * distances).sum()
    return float(total / (len(z) * len(x)))
