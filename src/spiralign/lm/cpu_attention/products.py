"""Matrix products of bfloat16 that are small enough for a core's cache.

The processor multiplies pairs of bfloat16 numbers, and adds in float32. So both factors of a product are
matrices of int32, in which each holds two neighbours along the axis that is summed over. A row-major matrix
of bfloat16 is already a left factor, and it is packed into spare memory to become a right one.
"""

import numpy as np
from numpy.typing import NDArray

from spiralign.core.jit import jit, subroutine
from spiralign.core.simd import LANES, Vector, add_dot_products, broadcast, load, pair_up, store

STEP = 16
"""Every side of a matrix must be a multiple of this."""

type Sums = tuple[Vector, Vector]


@subroutine
def _pair_columns(matrix: NDArray) -> NDArray:
    """Return the right factor that stands for `matrix.T`."""
    pairs = matrix.view(np.int32)
    out = np.empty((pairs.shape[1], len(pairs) + STEP), np.int32)
    for first in range(0, len(pairs), STEP):
        for column in range(pairs.shape[1]):
            for row in range(STEP):
                out[column, first + row] = pairs[first + row, column]
    return out


@subroutine
def _pair_rows(matrix: NDArray) -> NDArray:
    """Return the right factor that stands for `matrix`."""
    out = np.empty((len(matrix) // 2, matrix.shape[1] + STEP), np.int32)
    for row in range(len(out)):
        for column in range(0, matrix.shape[1], LANES):
            store(out[row], column, pair_up(load(matrix[2 * row], column), load(matrix[2 * row + 1], column)))
    return out


@jit
def _add(sums: Sums, pair: np.int32, pairs: Sums) -> Sums:
    return add_dot_products(sums[0], pair, pairs[0]), add_dot_products(sums[1], pair, pairs[1])


@jit
def _store(row: NDArray, column: int, sums: Sums) -> None:
    store(row, column, sums[0])
    if column + LANES < len(row):
        store(row, column + LANES, sums[1])


@subroutine
def _multiply(left: NDArray, right: NDArray, out: NDArray) -> None:
    """Write the product to `out`, in tiles of eight rows by two vectors whose sums stay in registers.

    The rows of `right` must have room for a whole number of tiles.
    """
    for column in range(0, out.shape[1], 2 * LANES):
        for row in range(0, len(out), 8):
            a = b = c = d = e = f = g = h = broadcast(0), broadcast(0)
            rows = left[row:]
            for k in range(left.shape[1]):
                pairs = load(right[k], column), load(right[k], column + LANES)
                a, b = _add(a, rows[0, k], pairs), _add(b, rows[1, k], pairs)
                c, d = _add(c, rows[2, k], pairs), _add(d, rows[3, k], pairs)
                e, f = _add(e, rows[4, k], pairs), _add(f, rows[5, k], pairs)
                g, h = _add(g, rows[6, k], pairs), _add(h, rows[7, k], pairs)
            for number, sums in enumerate((a, b, c, d, e, f, g, h)):
                _store(out[row + number], column, sums)


@subroutine
def times(left: NDArray, right: NDArray) -> NDArray:
    """Return `left @ right`."""
    out = np.empty((len(left), right.shape[1]), np.float32)
    _multiply(left.view(np.int32), _pair_rows(right), out)
    return out


@subroutine
def times_transpose(left: NDArray, right: NDArray) -> NDArray:
    """Return `left @ right.T`."""
    out = np.empty((len(left), len(right)), np.float32)
    _multiply(left.view(np.int32), _pair_columns(right), out)
    return out


@subroutine
def transpose_times(left: NDArray, right: NDArray) -> NDArray:
    """Return `left.T @ right`."""
    out = np.empty((left.shape[1], right.shape[1]), np.float32)
    _multiply(_pair_rows(left).T, _pair_rows(right), out)
    return out
