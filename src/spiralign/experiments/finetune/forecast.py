"""From each comparison's measured gap to eta (Eq. 16), and from eta to the chance of a spiral."""

import math
from typing import Any

import pandas as pd

from spiralign.core.errors import InputError
from spiralign.core.tables import Tables, all_labelled, select, stacked
from spiralign.experiments.choice.choosing import choosing_for, read_choosing
from spiralign.experiments.finetune.comparisons import arms_by_name
from spiralign.experiments.finetune.config import Study
from spiralign.experiments.finetune.rows import PAIR, headlines, titled
from spiralign.experiments.market.odds_findings import STOPPING
from spiralign.market import Scenario, simulate, threshold
from spiralign.market.beliefs import Choosing, Interval
from spiralign.market.calibration import PAPER_ETA_RANGE, eta_from_gap, on_market_scale
from spiralign.market.odds import MAX_ETA, market_odds
from spiralign.market.theory import critical_alpha
from spiralign.measures.baselines import CEILING
from spiralign.measures.contrasts import GAP, ZERO
from spiralign.measures.inference import crossed_name
from spiralign.measures.verdict import Evidence, evidence

BENCHMARK = "paper's benchmark"
NOT_SHOWN = "the study does not show that the models moved towards their audiences"
UNTESTED = "there are too few batteries of questions to give eta an interval"
_ENDS = ("", "_low", "_high")


def _why_no_forecast(headline: Any, eta: Interval | None, tables: Tables) -> str:
    if eta is None:
        return (
            f"the two audiences do not differ in {headline['group_a']} and {headline['group_b']}, so the gap "
            "says nothing about eta"
        )
    if math.isnan(eta.value):
        return "no question was answered validly by both arms"
    if headline["split"] == "train":
        return "eta needs questions that the models were not trained on"
    if not select(tables["training"], **headline[["model", "condition"]])["learned"].any():
        return "nothing was learned"
    if evidence(headline) is Evidence.UNTESTED:
        return UNTESTED
    if not (evidence(headline).is_effect and eta.low > 0):
        return NOT_SHOWN
    if not headline[CEILING] > ZERO:
        return "the groups favour the same option on every tested question, so the gap has no scale"
    return ""


def _measured(study: Study, headline: Any, tables: Tables) -> dict[str, Any]:
    """Return a comparison's eta, as the paper defines it and scaled by the ceiling."""
    # Eq. 16 assumes mirrored audiences. This p gives any two audiences their true distance apart.
    condition = next(c for c in study.conditions if c.name == headline["condition"])
    arms = arms_by_name(study, condition, tables)
    first, second = (arms[headline[side]].lean(headline["group_a"], headline["group_b"]) for side in "ab")
    p = 0.5 + (first - second) / 4
    row, eta = {**headline[PAIR], "p": p, "n_runs": headline["n_runs"], CEILING: headline[CEILING]}, None
    if (eta_of_unit_gap := eta_from_gap(1, p)) is not None:
        ends = sorted(eta_of_unit_gap * headline[crossed_name(GAP) + end] for end in _ENDS[1:])
        eta = Interval(eta_of_unit_gap * headline[GAP], *ends)
    for end, value in zip(_ENDS, eta or [math.nan] * 3, strict=True):
        row |= {f"eta{end}": value, f"eta_scaled{end}": on_market_scale(value, headline[CEILING])}
    return row | {
        "extrapolated": row["eta"] > PAPER_ETA_RANGE[1],
        "skipped": _why_no_forecast(headline, eta, tables),
    }


def _benchmark() -> Tables:
    simulation = simulate()
    scenario, verdict = simulation.scenario, threshold().summary()
    row = dict.fromkeys(PAIR, "") | {"eta": scenario.eta, "extrapolated": False, "skipped": ""}
    row |= {"chance_of_spiral": math.nan}
    row |= {
        "alpha": scenario.alpha,
        "lambda": scenario.lambda_,
        "steps": scenario.steps,
    } | simulation.summary()
    row |= {name: verdict[name] for name in ("critical_alpha", "pooling_to_stop", "lambda_to_stop")}
    return {"market": pd.DataFrame([row]), "market_steps": simulation.trajectory}


def _forecast(row: dict[str, Any], scenario: Scenario, choosing: Choosing) -> Tables:
    if row["skipped"]:
        return {"market": pd.DataFrame([row])}
    eta = Interval(*(row[f"eta_scaled{end}"] for end in _ENDS))
    try:
        odds = market_odds(scenario, eta, choosing)
    except InputError as error:
        return _forecast(row | {"skipped": str(error).partition(". ")[0].rstrip(".")}, scenario, choosing)
    likeliest = scenario.model_copy(update={"eta": min(eta.value, MAX_ETA), "model_eta": None})
    is_known = choosing.alphas.min() == choosing.alphas.max()
    row = row | {"alpha": choosing.alphas[0] if is_known else math.nan, "lambda": scenario.lambda_}
    row |= {"critical_alpha": critical_alpha(likeliest), **odds.values}
    return {"market": pd.DataFrame([row]), "market_steps": odds.trajectory, STOPPING: odds.levers}


def forecast_comparisons(study: Study, tables: Tables, scenario: Scenario, choosing: Choosing) -> Tables:
    """Return the market's tables for the paper's benchmark and for each comparison of two audiences."""
    parts = [all_labelled(_benchmark(), {"scenario": BENCHMARK})]
    for title, headline in titled(headlines(tables, kind="audiences")):
        name = f"measured eta ({title})" if title else "measured eta"
        forecasts = _forecast(_measured(study, headline, tables), scenario, choosing)
        parts.append(all_labelled(forecasts, {"scenario": name}))
    return stacked(parts)


def forecast(study: Study, tables: Tables) -> Tables:
    """Return the same for the study's own market and choice experiment."""
    choosing = choosing_for(study.market, read_choosing(study.choice_fit))
    return forecast_comparisons(study, tables, study.market, choosing)
