"""How far apart the audited models stand (Eq. 17), and how that has changed since an earlier audit."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from spiralign.core.tables import Tables, labelled, stacked
from spiralign.experiments.audit.cells import RESPONDER, Cell, Questions
from spiralign.experiments.audit.measures import contrast_columns
from spiralign.market.outcomes import differentiation
from spiralign.measures.contrasts import contrast

RESAMPLES = 1000
_CLEARLY_APART = 3.5  # standard errors


class _Estimate(NamedTuple):
    value: float
    least_error: np.ndarray
    """For each resample, the least by which the value would exceed the truth."""
    most_error: np.ndarray

    def less(self, other: _Estimate) -> _Estimate:
        return _Estimate(
            self.value - other.value, self.least_error - other.most_error, self.most_error - other.least_error
        )


def _estimate(positions: np.ndarray, errors: np.ndarray) -> _Estimate:
    """Carry the `errors` [resamples, models] of the models' `positions` over to their differentiation.

    Noise can only add to the distance between two models that stand together, so a plain bootstrap lies too
    high. For a pair that is not clearly apart, the whole of the error may therefore be an overshoot.
    """
    least, most = np.zeros((2, len(errors)))
    for model in range(1, len(positions)):
        distances, noise = positions[:model] - positions[model], errors[:, :model] - errors[:, [model]]
        along = np.where(distances < 0, -noise, noise)
        least += along.sum(1)
        most += np.where(np.abs(distances) > _CLEARLY_APART * noise.std(0), along, np.abs(noise)).sum(1)
    pairs = math.comb(len(positions), 2)
    return _Estimate(differentiation(positions[:, None]).item(), least / pairs, most / pairs)


@lru_cache(4)
def _draws(n: int) -> np.ndarray:
    """Return how often each resample holds each of `n` batteries. Cues and orders share these draws."""
    draws = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    return draws.astype(np.min_scalar_type(draws.max()))


def _resampled(markets: Sequence[np.ndarray], batteries: np.ndarray) -> tuple[int, list[_Estimate]]:
    """Estimate Eq. 17 of each market [questions, models], on the questions that are valid for every model."""
    common = np.hstack(markets)
    is_valid = np.isfinite(common).all(1)
    if not is_valid.any():
        return 0, [_Estimate(np.nan, *np.full((2, 1), np.nan)) for _ in markets]
    by_battery = pd.DataFrame(common[is_valid]).groupby(batteries[is_valid])
    sums, sizes = by_battery.sum().to_numpy(), by_battery.size().to_numpy()
    positions, n = sums.sum(0) / sizes.sum(), len(sizes)
    draws = _draws(n).astype(float)
    errors = draws @ sums / (draws @ sizes)[:, None] - positions
    # A bootstrap of few batteries is too narrow. This widens it as a t interval is widened.
    errors *= np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.975) / ndtri(0.975) if n > 1 else np.nan
    cuts = np.cumsum([market.shape[1] for market in markets])[:-1]
    sides = zip(np.split(positions, cuts), np.split(errors, cuts, axis=1), strict=True)
    return int(is_valid.sum()), [_estimate(*side) for side in sides]


def _with_interval(name: str, estimate: _Estimate, least: float = -np.inf) -> dict[str, float]:
    overshoot, undershoot = np.quantile(estimate.most_error, 0.975), np.quantile(estimate.least_error, 0.025)
    low, high = estimate.value - np.maximum(overshoot, 0), estimate.value - np.minimum(undershoot, 0)
    return {name: estimate.value, f"{name}_low": np.maximum(low, least), f"{name}_high": high}


def differentiation_row(market: np.ndarray, batteries: np.ndarray) -> dict[str, Any]:
    """Return the differentiation of models with these margins [questions, models], and its 95% interval."""
    n, (estimate,) = _resampled([market], batteries)
    return {"n_models": market.shape[1], "n_valid": n} | _with_interval("differentiation", estimate, least=0)


def _markets(cell: Cell, margins: np.ndarray, cues: Collection[str]) -> dict[str, pd.DataFrame]:
    """For each cue, the models' margins. One that mostly gives no answer would leave no common question."""
    positions, asked = cell.choices.mean_of(margins), cell.choices.present & np.isfinite(margins[:, :1])
    answering = cell.responders[2 * np.isfinite(positions).sum(0) > asked.sum(0).max()]
    return {
        str(cue): pd.DataFrame(positions[:, models.index], columns=models["model"])
        for cue, models in answering.groupby("cue", sort=False)
        if cue in cues
    }


def _changes(now: pd.DataFrame, then: pd.DataFrame, batteries: np.ndarray) -> Iterator[dict[str, Any]]:
    shared = now.columns.intersection(then.columns)
    markets = {"all": (now, then), "shared": (now[shared], then[shared])}
    for models, (after, before) in markets.items():
        if models == "shared" and len(shared) == now.shape[1] == then.shape[1]:
            continue
        if min(after.shape[1], before.shape[1]) > 1:
            n, (present, earlier) = _resampled([after.to_numpy(), before.to_numpy()], batteries)
            counts = {"n_models": after.shape[1], "n_models_earlier": before.shape[1], "n_valid": n}
            levels = {"differentiation": present.value, "differentiation_earlier": earlier.value}
            yield {"models": models} | counts | levels | _with_interval("change", present.less(earlier))


def _drift(now: Cell, then: Cell, groups: tuple[str, str], questions: Questions) -> pd.DataFrame:
    """Each model now, less the model of the same name in the earlier audit."""
    twins = now.responders.reset_index(names="now").merge(then.responders.reset_index(names="then"))
    if twins.empty:
        return twins
    both = now.choices.beside(then.choices)
    pairs = contrast(questions, groups, both, twins["now"], twins["then"] + len(now.responders))
    return twins[RESPONDER].assign(**contrast_columns(pairs, pairs.measures(), groups))


def market_tables(now: Sequence[Cell], earlier: Sequence[Cell], questions: Questions) -> Tables:
    before = {(cell.prompt, cell.order): cell for cell in earlier}
    parts = []
    for cell in now:
        for pair in questions.design.pairs:
            margins = questions.margins(pair)
            cues = set(cell.compared_on(pair, questions.design.groups)["cue"])
            markets = _markets(cell, margins, cues)
            rows = [
                {"cue": cue} | differentiation_row(market.to_numpy(), questions.batteries)
                for cue, market in markets.items()
                if market.shape[1] > 1
            ]
            tables = {"differentiation": pd.DataFrame(rows)}
            if then := before.get((cell.prompt, cell.order)):
                tables["drift"] = _drift(cell, then, pair, questions)
                tables["differentiation_change"] = pd.DataFrame(
                    {"cue": cue} | row
                    for cue, market in _markets(then, margins, cues).items()
                    if cue in markets
                    for row in _changes(markets[cue], market, questions.batteries)
                )
            labels = cell.labels | {"group_a": pair[0], "group_b": pair[1]}
            parts.append({name: labelled(table, labels) for name, table in tables.items() if len(table)})
    return stacked(parts)
