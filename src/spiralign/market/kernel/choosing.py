"""`choose`: one step's choices in a batch of scenarios, each by the fastest path that is valid for it."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64
from numpy.typing import NDArray

from spiralign.core import simd
from spiralign.core.jit import cached_kernel, jit
from spiralign.core.simd import broadcast, store
from spiralign.market.kernel.four_models import cells_among_models, choose_among_four
from spiralign.market.kernel.index import CELL, CELLS, Index, build, empty_index
from spiralign.market.kernel.logit import (
    EXPONENT_LIMIT,
    STRIP,
    fill_pulls,
    fill_tilts,
    tally_draws,
    weigh_by_distances,
    weigh_by_products,
)
from spiralign.market.kernel.random_numbers import fill_uniforms
from spiralign.market.kernel.users import (
    BLOCK,
    NO_USER,
    ROW,
    UNIT,
    Users,
    copy_positions,
    empty_users,
)

_SCENARIOS_FOR_INDEX = 32  # fewer would not repay building it
_USERS_FOR_INDEX = 512  # fewer are as quick to visit as to look up


class Scratch(NamedTuple):
    """One thread's working memory."""

    users: Users
    lookup: Index
    words: NDArray  # random bits
    halves: NDArray  # the same, viewed as uint32
    totals: NDArray  # [D], the block's total units
    heads: NDArray  # the position of each cell's first user
    z: NDArray  # [M, D], in float32
    weights: NDArray  # [M + 2, STRIP]
    pull: NDArray  # [2, M], exp(alpha * z) and its inverse, then zeros up to four models


def scratch_for(models: int, dimensions: int) -> Scratch:
    """Allocate the working memory that `choose` needs for such a market."""
    words = np.zeros(ROW // 2, u64)
    return Scratch(
        empty_users(dimensions),
        empty_index(),
        words,
        words.view(np.uint32),
        np.zeros(dimensions, np.int64),
        simd.aligned_rows(1, CELLS)[0],
        np.zeros((models, dimensions), f32),
        simd.aligned_rows(models + 2, STRIP + 16),
        simd.aligned_rows(2, max(models, 4)),
    )


@jit
def _copy(source: NDArray, target: NDArray, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@jit
def _read_block(x: NDArray, first: int, n: int, key: u64, step: int, scratch: Scratch) -> None:
    """Fill the scratch with `n` users of `x` [D, N] from `first` on, and their uniforms for this step."""
    users = scratch.users
    copy_positions(x, first, n, users, scratch.totals)
    fill_uniforms(key, step, first, scratch.words, scratch.halves, users.uniform[:n])
    store(users.uniform, n, broadcast(NO_USER))
    for cell in range(len(scratch.heads)):
        scratch.heads[cell] = users.x[0, cell * CELL] if cell * CELL < n else NO_USER


@jit
def _choose_in_strips(
    scratch: Scratch, n: int, factorises: bool, alpha: f32, rho: f32, counts: NDArray, sums: NDArray
) -> None:
    """Weigh, draw and tally a few users at a time, and credit the choices of every model but the last."""
    for at in range(0, n, STRIP):
        size = min(STRIP, n - at)
        if factorises:
            weigh_by_products(scratch.users, at, size, scratch.pull, rho, scratch.weights)
        else:
            weigh_by_distances(scratch.users, at, size, scratch.z, alpha, rho, scratch.weights)
        tally_draws(scratch.users, at, size, rho != 0, scratch.weights, counts, sums)


@cached_kernel
def choose(
    x: NDArray,  # [R, D, N]
    bounds: NDArray,  # [R, G + 1], where each group starts
    keys: NDArray,  # [R]
    step: int,
    z: NDArray,  # [R, S, M, D]
    alpha: NDArray,  # [S]
    rho: NDArray,  # [S]
    choices: NDArray,  # [R, S, N], the last step's, replaced; touched only for scenarios with a rho
    counts: NDArray,  # [R, S, G, M, 1], added to
    sums: NDArray,  # [R, S, G, M, D], added to
    scratch: Scratch,
) -> None:
    """Let every user choose a model, and tally each audience's size and total position by group."""
    users, index, (models, dimensions) = scratch.users, scratch.lookup, z.shape[2:]
    fits_four, could_use_index = dimensions == 1 and models <= 4, 0
    for s in range(len(rho)):
        could_use_index += fits_four and rho[s] == 0
    for r in range(len(x)):
        for g in range(bounds.shape[1] - 1):
            for first in range(bounds[r, g], bounds[r, g + 1], BLOCK):
                n, tilted_by = min(BLOCK, bounds[r, g + 1] - first), -1.0
                _read_block(x[r], first, n, keys[r], step, scratch)
                is_indexed = could_use_index >= _SCENARIOS_FOR_INDEX and n >= _USERS_FOR_INDEX
                largest_bin = build(index, users, n) if is_indexed else 0

                for s in range(len(alpha)):
                    count, total, cells = counts[r, s, g], sums[r, s, g], (0, CELLS)
                    count[models - 1, 0] += n  # the last model keeps those whom no other is credited with
                    for d in range(dimensions):
                        total[models - 1, d] += scratch.totals[d] * UNIT
                    if factorises := dimensions == 1 and 3 * alpha[s] + rho[s] < EXPONENT_LIMIT:
                        fill_pulls(z[r, s], alpha[s], scratch.pull)
                        if fits_four and not rho[s]:
                            cells = cells_among_models(scratch.heads, z[r, s])
                        if alpha[s] != tilted_by:
                            # The tilts of all cells are worth having only if the next scenario can use them.
                            is_shared = s + 1 < len(alpha) and alpha[s + 1] == alpha[s]
                            tilted_by, (start, stop) = (alpha[s], (0, CELLS)) if is_shared else (-1.0, cells)
                            fill_tilts(users, start * CELL, min(stop * CELL, n), alpha[s])
                    else:
                        for m in range(models):
                            for d in range(dimensions):
                                scratch.z[m, d] = z[r, s, m, d]
                    if rho[s]:
                        _copy(choices[r, s][first:], users.choice, n)
                    if factorises and fits_four:
                        choose_among_four(
                            users, n, index, largest_bin, cells, scratch.pull, f32(rho[s]), count, total
                        )
                    else:
                        _choose_in_strips(scratch, n, factorises, f32(alpha[s]), f32(rho[s]), count, total)
                    if rho[s]:
                        _copy(users.choice, choices[r, s][first:], n)
