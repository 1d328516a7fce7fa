"""An index of a block of users, which tallies those in a range whose uniform is below a chance.

Users beyond every model all face the same odds, and in most markets they are nearly everyone. Scenarios share
the uniforms, so a large batch builds this index once a step and then never visits those users.

Users fall into cells by their number and into bins by their uniform. A summed-area table answers for whole
cells and bins, which leaves only the users of one bin to compare.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint64 as u64
from numpy.typing import NDArray

from spiralign.core import simd
from spiralign.core.jit import jit
from spiralign.core.simd import LANES, load
from spiralign.market.kernel.users import BLOCK, COUNT_BITS, NO_USER, ROW, Tally, Users, add_if, unpack

CELL = 64
CELLS = BLOCK // CELL
_BINS = 128


class Index(NamedTuple):
    """One thread's memory for an index."""

    table: NDArray  # [CELLS + 1, _BINS + 1], the users in earlier cells and lower bins
    starts: NDArray  # [_BINS + 1], where each bin starts in the three rows below
    uniform: NDArray  # [2 * ROW], with room to read as far past the last bin as the largest is long
    number: NDArray
    units: NDArray


def empty_index() -> Index:
    """Allocate an index."""
    uniform, number, units = simd.aligned_rows(3, 2 * ROW)
    table = np.zeros((CELLS + 1, _BINS + 1), np.int64)
    return Index(table, np.zeros(_BINS + 1, np.uint32), uniform, number, units.view(i32))


@jit
def _bin(uniform: f32) -> u64:
    """Return the bin of a number below 1. Numba indexes faster with an unsigned type."""
    return u64(i32(uniform * f32(_BINS)))


@jit
def build(index: Index, users: Users, n: int) -> int:
    """Fill `index` with the first `n` of the `users`, and return the size of its largest bin."""
    table, starts, units = index.table, index.starts, users.units[0]
    cells = (n + CELL - 1) // CELL
    for cell in range(cells):
        earlier, row = table[cell], table[cell + 1]
        for b in range(_BINS + 1):
            row[b] = 0
        for i in range(u64(cell * CELL), u64(min(n, (cell + 1) * CELL))):
            row[_bin(users.uniform[i]) + u64(1)] += (np.int64(units[i]) << COUNT_BITS) + 1
        lower = 0
        for b in range(_BINS + 1):
            lower += row[b]
            row[b] = earlier[b] + lower
    largest = 0
    for b in range(_BINS):  # a bin's start is kept one entry on, where filling it leaves the next bin's
        starts[b + 1] = unpack(table[cells, b])[0]
        largest = max(largest, unpack(table[cells, b + 1] - table[cells, b])[0])
    for i in range(n):
        next_bin = _bin(users.uniform[i]) + u64(1)
        place = starts[next_bin]
        starts[next_bin] = place + 1
        index.uniform[place], index.number[place], index.units[place] = users.uniform[i], i, units[i]
    padding = index.uniform[n:]
    for i in range(largest + LANES):
        padding[i] = NO_USER
    return largest


@jit
def add_below(index: Index, largest: int, start: int, stop: int, chance: f32, tally: Tally) -> Tally:
    """Return `tally` with the users in the cells from `start` to `stop` whose uniform is below `chance`."""
    b = _bin(np.minimum(chance, f32(1 - 0.5 / _BINS)))
    first = index.starts[b]
    # Later bins are never below the chance, and a loop of constant length is one that the processor predicts.
    for i in range(first, first + largest, LANES):
        number = load(index.number, i)
        hit = (load(index.uniform, i) < chance) & (start * CELL <= number) & (number < stop * CELL)
        tally = add_if(hit, load(index.units, i), tally)
    return tally[0] + index.table[u64(stop), b] - index.table[u64(start), b], tally[1]
