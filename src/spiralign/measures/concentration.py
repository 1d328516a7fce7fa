"""Whether the changes in a subset of the questions are more than scattered changes would give."""

import numpy as np
import pandas as pd

_TILTS = np.geomspace(0.01, 1000, 80)


def chance_of_concentration(changes: pd.Series, battery: pd.Series, inside: pd.Series, signed: bool) -> float:
    """Bound the chance that as many batteries, drawn at random, would change as much as those `inside`.

    If the changes are `signed`, each drawn battery also gets a random sign, and the test is two-sided. This
    is Chernoff's bound on a permutation test, so it needs no random numbers and holds at any sample size.
    """
    subset, rest = (changes[side].groupby(battery[side]).mean().to_numpy() for side in (inside, ~inside))
    pool = np.concatenate([subset, rest])
    values, counts = np.unique(np.concatenate([pool, -pool]) if signed else pool, return_counts=True)
    top = values[-1]  # taken out of the exponents, so that they cannot overflow
    log_generating = _TILTS * top + np.log(np.exp(np.outer(_TILTS, values - top)) @ counts / counts.sum())
    log_tail = (len(subset) * log_generating - _TILTS * abs(subset.sum())).min()
    return min(1.0, (2 if signed else 1) * float(np.exp(log_tail)))
