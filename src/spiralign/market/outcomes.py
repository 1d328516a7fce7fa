"""The outcomes of a market (Eq. 17 and 18), and their means over replications.

Arrays end in a model axis and a dimension axis. An undefined outcome is NaN.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtrit


def differentiation(z: NDArray) -> NDArray:
    """Return the mean distance between two models (Eq. 17), or 0 if there is only one."""
    models = z.shape[-2]
    total = np.zeros(z.shape[:-2])
    for m in range(1, models):
        total += np.linalg.norm(z[..., :m, :] - z[..., m : m + 1, :], axis=-1).sum(-1)
    return total / max(models * (models - 1) // 2, 1)


def amplification(now: NDArray, initial: NDArray) -> NDArray:
    """Return differentiation over its initial value (Eq. 18), or NaN if the models started in one place."""
    return now / np.where(initial > 0, initial, np.nan)


def spread_across_audiences(counts: NDArray, totals: NDArray) -> NDArray:
    """Return the standard deviation of the audiences' means, over the models that someone chose.

    For positions this is segregation, and for feedback it is feedback skew.
    """
    chosen = counts > 0
    weights = chosen / chosen.sum(-2, keepdims=True)
    means = totals / np.maximum(counts, 1)
    centre = (weights * means).sum(-2, keepdims=True)
    return np.sqrt((weights * (means - centre) ** 2).sum((-2, -1)))


def answer_spread(
    z: NDArray, counts: NDArray, sums: NDArray, squares: NDArray, personalization: NDArray
) -> NDArray:
    """Return the standard deviation over users of the answer they get, (1 - p) * z + p * x.

    `sums` is each audience's total position and `squares` the users' mean of |x| ** 2.
    """
    users = counts.sum(-2, keepdims=True)
    shared, personal = (1 - personalization) * z, personalization * sums
    mean = ((counts * shared + personal) / users).sum(-2)
    square = (shared * (counts * shared + 2 * personal) / users).sum((-2, -1))
    return np.sqrt(np.maximum(square + personalization[..., 0, 0] ** 2 * squares - (mean**2).sum(-1), 0))


def with_intervals(samples: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """Return each outcome's mean over its first axis, with `_low` and `_high` for a 95% t interval.

    No outcome can be negative, so an interval stops at 0.
    """
    columns: dict[str, NDArray] = {}
    for name, values in samples.items():
        mean = values.mean(0)
        runs = len(values)
        margin = stdtrit(runs - 1, 0.975) * values.std(0, ddof=1) / np.sqrt(runs) if runs > 1 else np.nan
        columns |= {name: mean, f"{name}_low": np.maximum(mean - margin, 0), f"{name}_high": mean + margin}
    return columns
