"""One step of the kernel for users whose distance to each model is given, as it is for real models.

Axes are G groups, M models and N users.
"""

import numpy as np
from numpy.typing import NDArray

from spiralign.market import kernel


def choose(
    distances: NDArray,
    sizes: NDArray,
    alpha: float,
    rho: float,
    keys: NDArray,
    step: int,
    last: NDArray | None,
) -> tuple[NDArray, NDArray]:
    """Let users choose (Eq. 10 and 11), with `distances` [G, M] for |x - z|.

    `sizes` and the random `keys` have one entry for each group.
    Returns the audiences [G, M], and what the next step takes as `last`: with a rho, the choices [G, N].
    """
    groups, models = distances.shape
    # Each group is a market of its own, with its users at 0. The kernel takes positions up to 1.
    excess = distances - distances.min(1, keepdims=True)
    scale = max(1.0, excess.max())
    x = np.zeros((groups, 1, max(sizes.max(), kernel.BLOCK)), np.float32)
    choices = np.full(x.shape, -1, np.int16) if last is None else np.array(last[:, None], np.int16, order="C")
    counts, sums = np.zeros((2, groups, 1, 1, models, 1))
    z, rules = np.array(excess[:, None, :, None] / scale, order="C"), np.array([[alpha * scale], [rho]])
    bounds = np.stack([np.zeros_like(sizes), sizes], axis=1)
    kernel.choose(x, bounds, keys, step, z, *rules, choices, counts, sums, kernel.scratch_for(models, 1))
    return counts[:, 0, 0, :, 0].astype(np.int64), choices[:, 0]


def shuffled(audiences: NDArray, key: np.uint64, step: int) -> NDArray:
    """Return random audiences of the same sizes as `audiences` [2, M], which is the paper's placebo."""
    group_of_user = np.repeat(np.array([0, 1], np.float32), audiences.sum(1))[None, None]
    sizes = audiences.sum(0, dtype=float).reshape(1, 1, 1, -1, 1)
    second = np.zeros_like(sizes)
    kernel.deal(group_of_user, np.array([key]), step, sizes, second)
    return np.stack([(sizes - second).ravel(), second.ravel()]).astype(np.int64)
