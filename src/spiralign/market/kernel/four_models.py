"""Choices among up to four models in one dimension, whose weights never leave the processor's registers.

t0, t1 and t2 tally the users who choose a model up to 0, 1 and 2. A model that is absent has no pull.
"""

from numpy import float32 as f32
from numpy.typing import NDArray

from spiralign.core.jit import jit
from spiralign.core.simd import LANES, LOG2_E, broadcast, count_true, exp2, load, minimum, store, where
from spiralign.market.kernel.index import CELL, CELLS, Index, add_below
from spiralign.market.kernel.users import Tally, Users, add_if, credit_up_to, empty_tally


@jit
def cells_among_models(heads: NDArray, z: NDArray) -> tuple[int, int]:
    """Return the range of cells outside which every user is beyond all the models at `z` [M, 1].

    `heads` has the position of each cell's first user.
    """
    leftmost = rightmost = z[0, 0]
    for m in range(len(z)):
        leftmost, rightmost = min(leftmost, z[m, 0]), max(rightmost, z[m, 0])
    start = stop = 0
    for i in range(0, CELLS, LANES):
        start += count_true(load(heads, i) < leftmost)
        stop += count_true(load(heads, i) < rightmost)
    return max(start - 1, 0), stop


@jit
def _tally_beyond(
    users: Users, n: int, index: Index, largest_bin: int, start: int, stop: int, pull: NDArray
) -> tuple[Tally, Tally, Tally]:
    """Tally the users outside the cells from `start` to `stop`. All those on one side face the same odds."""
    t0 = t1 = t2 = empty_tally()
    for side in range(2):
        w, (low, high) = pull[side], (0, start) if side else (stop, (n + CELL - 1) // CELL)
        if low >= high:
            continue
        scale = f32(1) / (w[0] + w[1] + w[2] + w[3])
        p0, p1, p2 = w[0] * scale, (w[0] + w[1]) * scale, (w[0] + w[1] + w[2]) * scale
        if largest_bin:
            t0 = add_below(index, largest_bin, low, high, p0, t0)
            t1 = add_below(index, largest_bin, low, high, p1, t1)
            t2 = add_below(index, largest_bin, low, high, p2, t2)
            continue
        for i in range(low * CELL, min(high * CELL, n), LANES):
            units, draw = load(users.units[0], i), load(users.uniform, i)
            t0, t1, t2 = (
                add_if(draw < p0, units, t0),
                add_if(draw < p1, units, t1),
                add_if(draw < p2, units, t2),
            )
    return t0, t1, t2


@jit
def choose_among_four(
    users: Users,
    n: int,
    index: Index,
    largest_bin: int,  # of the index, or 0 if it was not built
    cells: tuple[int, int],  # outside which users are beyond every model; all cells if there is a rho
    pull: NDArray,
    rho: f32,
    counts: NDArray,
    sums: NDArray,
) -> None:
    """Weigh, draw and tally in one pass, and credit the choices of every model but the last."""
    t0, t1, t2 = _tally_beyond(users, n, index, largest_bin, cells[0], cells[1], pull)
    a0, a1, a2, a3 = pull[0, 0], pull[0, 1], pull[0, 2], pull[0, 3]
    b0, b1, b2, b3 = pull[1, 0], pull[1, 1], pull[1, 2], pull[1, 3]
    bonus = exp2(broadcast(rho * LOG2_E))
    for i in range(cells[0] * CELL, min(cells[1] * CELL, n), LANES):
        units, tilt = load(users.units[0], i), load(users.tilt, i)
        w0, w1 = minimum(a0, b0 * tilt), minimum(a1, b1 * tilt)
        w2, w3 = minimum(a2, b2 * tilt), minimum(a3, b3 * tilt)
        if rho:
            last = load(users.choice, i)
            w0, w1 = where(last == 0, w0 * bonus, w0), where(last == 1, w1 * bonus, w1)
            w2, w3 = where(last == 2, w2 * bonus, w2), where(last == 3, w3 * bonus, w3)
        draw = load(users.uniform, i) * (w0 + w1 + w2 + w3)
        up_to_0, up_to_1, up_to_2 = draw < w0, draw < w0 + w1, draw < w0 + w1 + w2
        t0, t1, t2 = add_if(up_to_0, units, t0), add_if(up_to_1, units, t1), add_if(up_to_2, units, t2)
        if rho:
            store(users.choice, i, where(up_to_0, 0, where(up_to_1, 1, where(up_to_2, 2, 3))))
    for m in range(len(counts) - 1):
        credit_up_to(m, 0, t0 if m == 0 else t1 if m == 1 else t2, counts, sums)
