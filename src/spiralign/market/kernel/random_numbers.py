"""The kernel's random numbers: a uniform for each user's choice, and the shuffle of the paper's placebo."""

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint64 as u64
from numpy.typing import NDArray

from spiralign.core.jit import cached_kernel, jit
from spiralign.market.kernel.users import BLOCK

GOLDEN = u64(0x9E3779B97F4A7C15)
_ONE = u64(0x3FF << 52)  # the bits of the float 1.0


@jit
def splitmix64(word: u64) -> u64:
    """SplitMix64's output function. Its n-th number from a seed is that of `seed + n * GOLDEN`."""
    word = (word ^ (word >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> u64(27))) * u64(0x94D049BB133111EB)
    return word ^ (word >> u64(31))


@jit
def fill_uniforms(key: u64, step: int, first: int, words: NDArray, halves: NDArray, out: NDArray) -> None:
    """Fill `out` with uniforms for the users from `first` on. `halves` is `words` viewed as uint32."""
    state = key + u64((step << 32) + (first >> 1)) * GOLDEN
    for i in range((len(out) >> 1) + 1):
        words[i] = splitmix64(state)
        state += GOLDEN
    bits = halves[first & 1 :]
    for i in range(len(out)):
        out[i] = f32(i32((bits[i] >> 8) | 1)) * f32(2.0**-24)  # odd, so never 0


@cached_kernel
def _deal(x: NDArray, keys: NDArray, step: int, sizes: NDArray, sums: NDArray, offsets: NDArray) -> None:
    users = x.shape[2]
    for r in range(len(x)):
        for d in range(x.shape[1]):  # every dimension replays the same permutation
            xs = x[r, d]
            state = keys[r] + u64((step << 32) + (1 << 31)) * GOLDEN  # counters that no choice uses
            for first in range(0, users, BLOCK):  # Fisher and Yates, with a block's draws made together
                rest, n = xs[first:], min(BLOCK, users - first)
                for i in range(n):
                    one_to_two = u64((splitmix64(state) >> u64(12)) | _ONE).view(np.float64)
                    offsets[i] = i32((one_to_two - 1) * i32(len(rest) - i))
                    state += GOLDEN
                for i in range(n):
                    j = u64(i) + u64(offsets[i])
                    rest[i], rest[j] = rest[j], rest[i]
            for s in range(sizes.shape[1]):
                start = 0
                for m in range(sizes.shape[3]):
                    audience, total = xs[start : start + np.int64(sizes[r, s, 0, m, 0])], 0.0
                    for i in range(len(audience)):
                        total += audience[i]
                    sums[r, s, 0, m, d] = total
                    start += len(audience)


def deal(x: NDArray, keys: NDArray, step: int, sizes: NDArray, sums: NDArray) -> None:
    """Shuffle the users `x` [R, D, N] in place, and deal them into audiences of `sizes` [R, S, 1, M, 1].

    `sums` [R, S, 1, M, D] receives each audience's total position.
    """
    _deal(x, keys, step, sizes, sums, np.empty(BLOCK, np.uint32))
