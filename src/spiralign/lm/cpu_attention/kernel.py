"""Attention over a trie and its gradients, for one key head of one block at a time.

Queries, keys and values are matrices of bfloat16, with a row for each head of each node.
"""

from typing import NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from spiralign.core.jit import parallel_kernel, subroutine
from spiralign.core.simd import LANES, load, store
from spiralign.lm.cpu_attention.products import STEP, times, times_transpose, transpose_times
from spiralign.lm.cpu_attention.softmax import masked_softmax, softmax_backward


class Attention(NamedTuple):
    queries: NDArray
    keys: NDArray
    values: NDArray
    query_table: NDArray
    """[blocks, 2, size]: each query's node and depth."""
    key_table: NDArray
    """[blocks, 3, keys]: each key's node, the end of its descendants, and its depth. Both are float32."""
    key_heads: int
    group: int
    """The query heads that share a key head."""
    window: float
    scale: float


class Gradients(NamedTuple):
    """Those of the keys and values are sums in float32, which start at 0 and have spare rows at their ends.

    A thread's blocks read their own nodes, and the ancestors of the first of these. Other threads read those
    ancestors too, so each thread adds their gradients to spare rows of its own, for one block's keys.
    """

    queries: NDArray
    keys: NDArray
    values: NDArray


@subroutine
def _rows(call: Attention, block: int, head: int) -> tuple[NDArray, NDArray]:
    """Return the rows of a block's queries and of its keys, without the padding that ends its keys."""
    key_table, size, group = call.key_table[block], call.query_table.shape[2], call.group
    count = key_table.shape[1]
    while key_table[1, count - STEP] == 0:
        count -= STEP
    query_rows, key_rows = np.empty(size * group, np.intp), np.empty(count, np.intp)
    for place in range(size * group):
        node = block * size + place // group
        query_rows[place] = (node * call.key_heads + head) * group + place % group
    for place in range(count):
        key_rows[place] = int(key_table[0, place]) * call.key_heads + head
    return query_rows, key_rows


@subroutine
def _gather(matrix: NDArray, rows: NDArray) -> NDArray:
    """Return `matrix[rows]`."""
    out = np.empty((len(rows), matrix.shape[1]), np.uint16)
    for place, row in enumerate(rows):
        for column in range(0, matrix.shape[1], LANES):
            store(out[place], column, load(matrix[row], column))
    return out


@subroutine
def _scatter(matrix: NDArray, rows: NDArray, out: NDArray) -> None:
    """Do `out[rows] = matrix`."""
    for place, row in enumerate(rows):
        for column in range(0, out.shape[1], LANES):
            store(out[row], column, load(matrix[place], column))


@subroutine
def _scatter_add(matrix: NDArray, rows: NDArray, out: NDArray) -> None:
    """Do `out[rows] += matrix`."""
    for place, row in enumerate(rows):
        for column in range(0, out.shape[1], LANES):
            store(out[row], column, load(out[row], column) + load(matrix[place], column))


@subroutine
def _weights(call: Attention, block: int, queries: NDArray, keys: NDArray) -> NDArray:
    scores = times_transpose(queries, keys)
    return masked_softmax(scores, call.scale, call.query_table[block], call.key_table[block], call.window)


@subroutine
def _attend(call: Attention, block: int, head: int, output: NDArray) -> None:
    query_rows, key_rows = _rows(call, block, head)
    weights = _weights(call, block, _gather(call.queries, query_rows), _gather(call.keys, key_rows))
    _scatter(times(weights, _gather(call.values, key_rows)), query_rows, output)


@subroutine
def _add_gradients(
    call: Attention, block: int, head: int, of_output: NDArray, gradients: Gradients, first: int, spare: int
) -> None:
    """The gradients of keys before the node `first` go to the rows from `spare` on, by their depth."""
    query_rows, key_rows = _rows(call, block, head)
    queries, of_rows = _gather(call.queries, query_rows), _gather(of_output, query_rows)
    keys, values = _gather(call.keys, key_rows), _gather(call.values, key_rows)
    for place, row in enumerate(key_rows):
        if row < first * call.key_heads:
            key_rows[place] = spare + place * call.key_heads + head
    weights = _weights(call, block, queries, keys)
    _scatter_add(transpose_times(weights, of_rows), key_rows, gradients.values)
    of_scores = softmax_backward(weights, times_transpose(of_rows, values), call.scale)
    _scatter_add(transpose_times(of_scores, queries), key_rows, gradients.keys)
    _scatter(times(of_scores, keys), query_rows, gradients.queries)


@parallel_kernel
def forward(call: Attention, cuts: NDArray, is_done: NDArray, output: NDArray) -> None:
    """Write attention's `output`. Each thread takes the blocks from one of the `cuts` to the next."""
    for thread in prange(len(is_done)):
        for block in range(cuts[thread], cuts[thread + 1]):
            for head in range(call.key_heads):
                _attend(call, block, head, output)
        is_done[thread] = True


@parallel_kernel
def backward(
    call: Attention, cuts: NDArray, is_done: NDArray, of_output: NDArray, gradients: Gradients
) -> None:
    """Fill in the `gradients`. The weights are worked out again, so that none has to be kept."""
    for thread in prange(len(is_done)):
        first = int(call.query_table[cuts[thread], 0, 0])
        spare = len(call.keys) + np.intp(thread) * call.key_table.shape[2] * call.key_heads
        for block in range(cuts[thread], cuts[thread + 1]):
            for head in range(call.key_heads):
                _add_gradients(call, block, head, of_output, gradients, first, spare)
        is_done[thread] = True
