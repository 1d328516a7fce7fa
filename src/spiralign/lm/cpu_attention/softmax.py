"""The softmax over the keys on each query's path through a trie, and its gradient."""

import numpy as np
from numpy.typing import NDArray

from spiralign.core.jit import subroutine
from spiralign.core.simd import (
    LANES,
    LOG2_E,
    broadcast,
    exp2,
    largest_lane,
    load,
    maximum,
    store,
    sum_lanes,
    where,
)

_HIDDEN = -1e30  # the score of a key that a query does not see
_LEAST_POWER = -100  # of 2, below which a weight is 0


@subroutine
def masked_softmax(scores: NDArray, scale: float, queries: NDArray, keys: NDArray, window: float) -> NDArray:
    """Return the weights for a block's scores, which are overwritten.

    `queries` and `keys` are the block's rows of the tables in `kernel.Attention`. Each stage is a loop of its
    own, so that the processor need not wait for one row's maximum or sum before it starts the next row.
    """
    rows, count = scores.shape
    weights, by_row = np.empty((rows, count), np.uint16), np.empty(rows, np.float32)
    group = rows // queries.shape[1]
    for row in range(rows):
        node, depth = queries[0, row // group], queries[1, row // group]
        largest = broadcast(_HIDDEN / 2)  # hidden keys then get no weight even from a query that is NaN
        for key in range(0, count, LANES):
            on_path = (load(keys[0], key) <= node) & (node < load(keys[1], key))
            visible = on_path & (depth - window < load(keys[2], key))
            power = where(visible, load(scores[row], key) * (scale * LOG2_E), _HIDDEN)
            store(scores[row], key, power)
            largest = maximum(largest, power)
        by_row[row] = largest_lane(largest)
    for row in range(rows):
        shift, total = by_row[row], broadcast(0)
        for key in range(0, count, LANES):
            power = load(scores[row], key) - shift
            exponential = where(power < _LEAST_POWER, 0, exp2(power))
            store(scores[row], key, exponential)
            total = total + exponential
        by_row[row] = np.float32(1) / sum_lanes(total)
    for row in range(rows):
        share = by_row[row]
        for key in range(0, count, LANES):
            store(weights[row], key, load(scores[row], key) * share)
    return weights


@subroutine
def softmax_backward(weights: NDArray, of_weights: NDArray, scale: float) -> NDArray:
    """Return the gradient of the scores, which overwrites the weights."""
    rows, count = weights.shape
    means = np.empty(rows, np.float32)
    for row in range(rows):
        total = weighted = broadcast(0)
        for key in range(0, count, LANES):
            weight = load(weights[row], key)
            total, weighted = total + weight, weighted + weight * load(of_weights[row], key)
        means[row] = sum_lanes(weighted) / sum_lanes(total)  # the rounded weights do not add up to 1
    for row in range(rows):
        mean = means[row]
        for key in range(0, count, LANES):
            store(weights[row], key, load(weights[row], key) * (load(of_weights[row], key) - mean) * scale)
    return weights
