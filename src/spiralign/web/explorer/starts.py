"""The scenarios that the explorer offers: the paper's, and those that a finished run measured."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spiralign.core.errors import InputError
from spiralign.experiments.choice.choosing import choosing_for, read_choosing
from spiralign.experiments.market.config import MarketStudy
from spiralign.experiments.market.odds_findings import chance_in_words
from spiralign.experiments.sources import load_config
from spiralign.market.beliefs import Choosing
from spiralign.market.odds import MAX_ETA, effective_alphas
from spiralign.market.scenario import Scenario, scenario_with
from spiralign.web.explorer.controls import Market
lazy from spiralign.experiments.finetune.config import Study
lazy from spiralign.experiments.finetune.forecast import NOT_SHOWN, UNTESTED
lazy from spiralign.experiments.finetune.forecast_findings import forecast_in_full
lazy from spiralign.experiments.live.config import LiveStudy
lazy from spiralign.experiments.live.findings import fit_findings
lazy from spiralign.experiments.live.forecast import fitted_market
lazy from spiralign.experiments.live.learners import Learner
lazy from spiralign.experiments.results import Run, open_run

BENCHMARK = "The paper's benchmark"


@dataclass(frozen=True)
class Start:
    """An entry in the list of scenarios."""

    name: str
    group: str
    market: Market
    about: str
    """How it was chosen."""
    report: tuple[str, ...] = ()
    """What the run's report says about it, with the run's caveats."""
    standing: str = ""
    """The few words that say, before the verdict, what a run's scenario stands for."""


def _rounded(value: float) -> float:
    """Return a measured value with few enough digits to read."""
    return round(float(f"{value:.4g}"), 6)


def paper_starts() -> list[Start]:
    """Return the scenarios of `paper/market`. Of the anchored ones, only the two extremes."""
    _, study = load_config("paper/market")
    assert isinstance(study, MarketStudy) and study.experiments.anchors
    about = "This is the paper's main scenario, from its Figure 4."
    starts = [Start(BENCHMARK, "The paper's Figure 4", Market.of(Scenario()), about)]
    for (kind, name), scenario in study.experiments.named_scenarios().items():
        market = Market.of(scenario)
        if kind in ("conditions", "mechanisms") and all(market.values != s.market.values for s in starts):
            about = "This is one of the paper's checks, which each change one setting of its benchmark."
            starts.append(Start(name, starts[0].group, market, about))

    anchored = [scenario for _, scenario in study.experiments.anchored_scenarios(study.experiments.anchors)]
    for word, pick in (("weakest", min), ("strongest", max)):
        extreme = pick(anchored, key=lambda scenario: (scenario.alpha, scenario.eta, scenario.rho))
        values = {name: _rounded(getattr(extreme, name)) for name in ("alpha", "eta", "rho")}
        about = f"This is the {word} of {len(anchored)} scenarios that the paper anchors in measurements."
        starts.append(
            Start(f"Anchored, {word}", "The paper's measurements", Market.of(Scenario(**values)), about)
        )
    return starts


def _reported_choosing(study: Study, row: Any) -> Choosing:
    """Return the alphas and rhos that the forecast in this `row` of the table `market` weighed."""
    advice = f"Put it back, or explore the run's eta alone with --eta {row['eta_scaled']:.4g}."
    try:
        choosing = choosing_for(study.market, read_choosing(study.choice_fit))
    except InputError:
        raise InputError(f"The run's choice fit, {study.choice_fit}, cannot be read. {advice}") from None
    sources = (choosing.alpha_source, choosing.rho_source)
    if not row["skipped"] and sources != (row["alpha_source"], row["rho_source"]):
        raise InputError(f"The choice fit {study.choice_fit} has changed since the run. {advice}")
    return choosing


def _middle_market(study: Study, row: Any) -> Scenario:
    """Return the middle one of the markets that the forecast in this `row` weighed."""
    eta = _rounded(min(row.get("eta_scaled", row["eta"]), MAX_ETA))
    scenario = scenario_with(study.market, {"eta": eta, "model_eta": None})
    if "eta_scaled" not in row:  # earlier releases simulated this one market
        return scenario
    choosing = _reported_choosing(study, row)
    # An even number of values has two in the middle. This takes the one on the forecast's likelier side.
    middle = (len(choosing.alphas) - int(row["chance_of_spiral"] < 0.5)) // 2
    if study.choice_fit:  # the medians of a fit are its estimates
        alpha, rho = np.sort(choosing.alphas)[middle], np.sort(choosing.rhos)[middle]
    else:  # the paper's anchors, in the order of how strongly their users sort
        pair = np.argsort(effective_alphas(choosing, scenario.models))[middle]
        alpha, rho = choosing.alphas[pair], choosing.rhos[pair]
    return scenario_with(scenario, {"alpha": _rounded(alpha), "rho": _rounded(rho)})


def _standing(row: Any) -> tuple[str, str]:
    """Say in a few words, and then in full, how one market relates to the forecast in this `row`."""
    if row["skipped"]:
        return "Not a forecast", "Your run makes no forecast. This only shows what its eta would do if real."
    if pd.isna(row.get("chance_of_spiral")):
        return "With your run's eta", "This page puts the eta that your run measured into the run's market."
    return (
        f"Your run's chance of a spiral is {chance_in_words(row['chance_of_spiral'])}. Its middle market",
        "The report weighs many possible markets, and this page shows the one in the middle. The levers "
        "below stop this one market, while the report's must stop 95% of them.",
    )


def _study_starts(run: Run) -> Iterator[Start]:
    study, rows = Study.checked(run.manifest["study"]), run.tables["market"]
    rows = rows[(rows["condition"] != "") & rows["skipped"].isin(["", NOT_SHOWN, UNTESTED])]
    for _, row in rows[rows.get("eta_scaled", rows["eta"]) > 0].iterrows():
        standing, about = _standing(row)
        name = str(row["scenario"])
        market, report = Market.of(_middle_market(study, row), name), forecast_in_full(row, run.tables)
        yield Start(f"Your run, {name}", "Your run", market, about, tuple(report), standing)


def _live_starts(run: Run) -> Iterator[Start]:
    study, fit = LiveStudy.checked(run.manifest["study"]), run.tables["fit"]
    about = (
        "This page uses the learning rule that was fitted to your live study, and that study's two groups "
        "of users, with the first on the left. Its models start close together, as the paper's do."
    )
    for _, row in fit.dropna(subset="eta").iterrows():
        rule = {key: _rounded(row[key]) for key in ("majority", "training_noise") if key in row}
        learner = Learner(_rounded(row["eta"]), _rounded(row["lambda"]), **rule)
        scenario = fitted_market(study.rules(row["condition"])[0], learner, row["untuned_position"])
        name = f"{row['condition']}, {row['basis']}"
        market = Market.of(scenario, name)
        report = fit_findings(fit[fit["basis"] == row["basis"]], row["condition"])
        yield Start(f"Your run, {name}", "Your run", market, about, (report,), "The fit to your live study")


def run_starts(folder: str | Path) -> list[Start]:
    """Return the markets that a finished run measured, each with what its report says."""
    run = open_run(folder)
    table, read = ("fit", _live_starts) if run.kind == "live" else ("market", _study_starts)
    if run.kind not in ("study", "live") or table not in run.tables:
        raise InputError(f"{folder} compares no fine-tuned models, so it has no eta. Name a study's folder.")
    if not (starts := list(read(run))):
        reason = run.tables[table]["skipped"].iloc[-1] or "it compared no two audiences"
        raise InputError(f"{folder} has no eta to take: {reason}.")
    headline = run.findings[0]
    return [replace(start, report=(headline, *start.report, *run.notes)) for start in starts]
