"""Choices among any number of models: their logit weights (Eq. 10 and 11), and the tally of a draw from them.

In one dimension, exp(-alpha * |x - z|) * exp(alpha * x) is `pull` for a model left of the user and
`tilt / pull` for one on the right, with pull = exp(alpha * z) and tilt = exp(2 * alpha * x). That
takes the exponential out of the loop over models wherever float32 can hold the products.

`weights` has a row of zeros, then a row of cumulative weights for each model, then a spare row. Its
columns are the `n` users from `at` on.
"""

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from spiralign.core import simd
from spiralign.core.jit import jit
from spiralign.core.simd import LANES, LOG2_E, broadcast, exp2, load, store, where
from spiralign.market.kernel.users import Users, add_if, credit_up_to, empty_tally

STRIP = 512  # users whose weights for a few models fit in the first cache
EXPONENT_LIMIT = 75  # leaves float32, which ends at exp(88), room for a sum over the models


@jit
def fill_pulls(z: NDArray, alpha: float, pull: NDArray) -> None:
    """Write the pull of each model at `z` [M, 1] to `pull[0]`, and its inverse to `pull[1]`."""
    for m in range(len(z)):
        pull[0, m] = simd.first_lane(exp2(broadcast(LOG2_E * alpha * z[m, 0])))
        pull[1, m] = f32(1) / pull[0, m]


@jit
def fill_tilts(users: Users, start: int, stop: int, alpha: float) -> None:
    """Write the tilts of the users from `start` to `stop`."""
    for i in range(start, stop, LANES):
        store(users.tilt, i, exp2(2 * LOG2_E * alpha * load(users.x[0], i)))


@jit
def weigh_by_products(users: Users, at: int, n: int, pull: NDArray, rho: f32, weights: NDArray) -> None:
    """Fill `weights` in one dimension, from the users' tilts and the models' `pull` and its inverse."""
    bonus = exp2(broadcast(rho * LOG2_E))
    for m in range(len(weights) - 2):
        below, row, left, right = weights[m], weights[m + 1], pull[0, m], pull[1, m]
        for i in range(0, n, LANES):
            weight = simd.minimum(left, right * load(users.tilt, at + i))
            weight = where(load(users.choice, at + i) == m, weight * bonus, weight)
            store(row, i, load(below, i) + weight)


@jit
def weigh_by_distances(
    users: Users, at: int, n: int, z: NDArray, alpha: f32, rho: f32, weights: NDArray
) -> None:
    """Fill `weights` in any space and at any alpha, for models at `z` [M, D]."""
    # Where a weight could leave float32, each user's best utility is found first and subtracted.
    is_bounded = 2 * np.sqrt(z.shape[1]) * alpha + rho < EXPONENT_LIMIT
    best, alpha, rho = weights[-1], alpha * f32(LOG2_E), rho * f32(LOG2_E)
    for m in range(len(z)):
        below, row = weights[m], weights[m + 1]
        for i in range(0, n, LANES):
            square = broadcast(0)
            for d in range(z.shape[1]):
                offset = load(users.x[d], at + i) - z[m, d]
                square = square + offset * offset
            utility = where(load(users.choice, at + i) == m, rho, 0) - alpha * simd.sqrt(square)
            if is_bounded:
                store(row, i, load(below, i) + exp2(utility))
            else:
                store(row, i, utility)
                store(best, i, simd.maximum(load(best, i), utility) if m else utility)
    for m in range(0 if is_bounded else len(z)):
        below, row = weights[m], weights[m + 1]
        for i in range(0, n, LANES):
            store(row, i, load(below, i) + exp2(simd.maximum(load(row, i) - load(best, i), -100)))


@jit
def tally_draws(
    users: Users, at: int, n: int, remembers: bool, weights: NDArray, counts: NDArray, sums: NDArray
) -> None:
    """Draw each user's model by `weights`, and tally the choices of every model but the last."""
    draws, whole = weights[-1], weights[-2]
    for i in range(0, n, LANES):
        store(draws, i, load(users.uniform, at + i) * load(whole, i))
        store(users.choice, at + i, broadcast(0))
    for m in range(len(counts) - 1):
        row = weights[m + 1]
        for d in range(sums.shape[1]):
            tally, units = empty_tally(), users.units[d]
            for i in range(0, n, LANES):
                tally = add_if(load(draws, i) < load(row, i), load(units, at + i), tally)
            credit_up_to(m, d, tally, counts, sums)
        for i in range(0, n if remembers else 0, LANES):
            is_later = load(row, i) <= load(draws, i)
            store(users.choice, at + i, load(users.choice, at + i) + where(is_later, 1, 0))
