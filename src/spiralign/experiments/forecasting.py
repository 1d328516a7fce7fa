"""`forecast`: the chance of a spiral and what stops it, from a study, a choice experiment or the paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from spiralign.core.display import card
from spiralign.core.errors import InputError
from spiralign.core.names import plain_key
from spiralign.core.tables import Tables
from spiralign.experiments.choice.choosing import choosing_for, read_choosing
from spiralign.experiments.market.odds_findings import STOPPING, odds_paragraphs, odds_tables
from spiralign.market.beliefs import PAPER_ETA, Interval
from spiralign.market.odds import MAX_ETA, market_odds
from spiralign.market.scenario import Scenario, scenario_with
lazy from spiralign.experiments.finetune.config import Study
lazy from spiralign.experiments.finetune.forecast import BENCHMARK, forecast_comparisons
lazy from spiralign.experiments.finetune.forecast_findings import forecast_in_full
lazy from spiralign.experiments.results import open_run


@dataclass(frozen=True)
class Forecast:
    """The market under the uncertainty of eta, alpha and rho."""

    findings: list[str]
    markets: pd.DataFrame = field(repr=False)
    """One row for each comparison of a study, or else one: `chance_of_spiral` and the outcomes' intervals."""
    levers: pd.DataFrame = field(repr=False)
    """For each of those rows that needs one, how much of each lever stops the spiral, and its `fit_cost`."""

    def summary(self) -> dict[str, Any]:
        tables = {"markets": self.markets, "levers": self.levers}
        return {"findings": self.findings} | {name: rows.to_dict("records") for name, rows in tables.items()}

    def _repr_html_(self) -> str:
        return card(*self.findings, self.levers)


def _eta_interval(ends: Sequence[float] | None) -> Interval:
    if ends is None:
        return PAPER_ETA
    if len(ends) != 2 or not 0 < ends[0] <= ends[1] <= MAX_ETA:
        raise InputError(f"eta: give the two ends of its 95% interval, above 0 and up to {MAX_ETA:g}.")
    return Interval.between(*ends)


def _as_forecast(findings: list[str], markets: pd.DataFrame, tables: Tables) -> Forecast:
    return Forecast(findings, markets.reset_index(drop=True), tables.get(STOPPING, pd.DataFrame()))


def forecast(
    run: str | Path | None = None,
    *,
    fit: str | Path | None = None,
    eta: Sequence[float] | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Forecast:
    """Give the chance that the market spirals, and how much of each lever stops it with 95% probability.

    Eta comes from the finished study in the folder `run`, or from `eta`, the ends of a 95% interval, or else
    from the paper. Alpha and rho come from the folder `fit` of `fit_choices`, or else from the paper's
    anchors. `changes` sets fields of the market's Scenario, and an alpha or rho in it is taken as known.
    """
    changes = {plain_key(key): value for key, value in (changes or {}).items()}
    if {"eta", "model_eta"} & changes.keys() or (run is not None and eta is not None):
        raise InputError("Eta comes either from a study or from the two ends of an interval. Give one.")
    study, finished = None, None if run is None else open_run(run)
    if finished:
        if finished.kind != "study" or "summary" not in finished.tables:
            raise InputError(f"{run} compares no fine-tuned models. Name a study's run folder.")
        study = Study.checked(finished.manifest["study"])
    scenario = scenario_with(study.market if study else Scenario(), changes)
    choosing = choosing_for(scenario, read_choosing(fit or (study.choice_fit if study else None)), changes)

    if finished and study:
        tables = forecast_comparisons(study, finished.tables, scenario, choosing)
        markets = tables["market"][tables["market"]["scenario"] != BENCHMARK]
        if markets.empty:
            raise InputError(f"{run} compares no two audiences, so it has no eta. Name another study.")
        findings = [
            f"{row['scenario']}: {text}" if len(markets) > 1 else text
            for _, row in markets.iterrows()
            for text in forecast_in_full(row, tables)
        ]
        return _as_forecast(findings, markets, tables)

    interval = _eta_interval(eta)
    odds = market_odds(scenario, interval, choosing)
    whose = "the paper's range" if eta is None else "as given"
    findings = odds_paragraphs(odds.values, odds.levers)
    findings[-1] += f" Eta is from {interval.low:g} to {interval.high:g}, {whose}."
    tables = odds_tables(odds, interval)
    return _as_forecast(findings, tables["market_odds"], tables)
