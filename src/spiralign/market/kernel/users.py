"""A block of users, copied into rows that fit the processor's first cache and are padded to whole vectors.

Positions are added up as whole multiples of `UNIT`. Such a sum is exact in any order, so every way of
tallying the same choices gives the same bits.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy.typing import NDArray

from spiralign.core import simd
from spiralign.core.jit import jit
from spiralign.core.simd import Vector

BLOCK = 2560  # users whose position, tilt and uniform fit in a 32 KiB cache
ROW = BLOCK + 16  # the margin takes the padding, and keeps rows off each other's cache sets
UNIT = 2.0**-19  # the finest at which the total of a block fits int32
NO_USER = 2  # pads a row: as a uniform it is past every model, and as a position past every user
COUNT_BITS = BLOCK.bit_length()  # a packed entry has its users' number in these bits, and their units above

type Tally = tuple[int, Vector]
"""Some users: a packed entry that counts them all, and those of their units that it lacks, by lane."""


class Users(NamedTuple):
    """One thread's rows for a block of users."""

    x: NDArray  # [D, ROW]
    units: NDArray  # [D, ROW], x in multiples of UNIT
    uniform: NDArray  # [ROW], like the rest
    tilt: NDArray
    choice: NDArray


def empty_users(dimensions: int) -> Users:
    """Allocate the rows for users in that many dimensions."""
    rows = simd.aligned_rows(2 * dimensions + 3, ROW)
    return Users(rows[:dimensions], rows[dimensions:-3].view(i32), *rows[-3:])


@jit
def copy_positions(x: NDArray, first: int, n: int, users: Users, totals: NDArray) -> None:
    """Copy `n` users of `x` [D, N] from `first` on into `users`, and their total units to `totals`."""
    for d in range(len(x)):
        source, target, units, total = x[d][first:], users.x[d], users.units[d], i32(0)
        for i in range(n):
            target[i], units[i] = source[i], i32(np.rint(source[i] * f32(1 / UNIT)))
            total = i32(total + units[i])
        totals[d] = total


@jit
def empty_tally() -> Tally:
    """Return a tally of no users."""
    return 0, simd.truncate(0)


@jit
def add_if(hit: Vector, units: Vector, tally: Tally) -> Tally:
    """Return `tally` with the users in the lanes where `hit` holds."""
    return tally[0] + simd.count_true(hit), simd.add_where(hit, tally[1], units)


@jit
def unpack(entry: int) -> tuple[int, int]:
    """Return the number of users in a packed entry, and their total units."""
    return entry & ((1 << COUNT_BITS) - 1), entry >> COUNT_BITS


@jit
def credit_up_to(m: int, d: int, tally: Tally, counts: NDArray, sums: NDArray) -> None:
    """Add the users who chose a model up to `m` to its audience, and take them from the next model's."""
    count, units = unpack(tally[0])
    count, total = count * (d == 0), (units + simd.sum_lanes(tally[1])) * UNIT
    counts[m, 0] += count
    sums[m, d] += total
    counts[m + 1, 0] -= count
    sums[m + 1, d] -= total
