"""From each condition's measured gap to eta (Eq. 16), and from eta to the market's verdict."""

import math
from typing import Any

import pandas as pd

from spiralign.errors import InputError
from spiralign.market import Scenario, simulate, threshold
from spiralign.market.calibration import PAPER_ETA_RANGE, eta_from_gap
from spiralign.report.findings import select
from spiralign.study.config import Condition, Study
from spiralign.study.tables import Tables, labelled

BENCHMARK = "paper's benchmark"


def _measured(study: Study, condition: Condition, tables: Tables) -> dict[str, Any]:
    headline = select(tables["summary"], condition=condition.name, kind="audiences", order="balanced").iloc[0]
    # Eq. 16 assumes mirrored audiences. This p gives any two audiences their true distance apart.
    first, second = (arm.lean(*study.groups) for arm in condition.arms)
    p = 0.5 + (first - second) / 4
    etas = {f"eta{end}": eta_from_gap(headline[f"directional_gap{end}"], p) for end in ("", "_low", "_high")}
    eta = etas["eta"]
    if eta is None:
        skipped = "the two audiences coincide, so the gap says nothing about eta"
    elif math.isnan(eta):
        skipped = "no question was answered validly by both arms"
    elif headline["split"] == "train":
        skipped = "eta needs questions that the models were not trained on"
    elif not select(tables["training"], condition=condition.name)["learned"].any():
        skipped = "nothing was learned"
    elif eta <= 0:
        skipped = "eta is not above 0, so the models did not move towards their audiences"
    else:
        skipped = ""
    extrapolated = eta is not None and eta > PAPER_ETA_RANGE[1]
    return {"condition": condition.name, "p": p, **etas, "extrapolated": extrapolated, "skipped": skipped}


def forecast(study: Study, tables: Tables) -> Tables:
    rows = [
        {"scenario": BENCHMARK, "condition": "", "eta": Scenario().eta, "extrapolated": False, "skipped": ""}
    ]
    for condition in study.conditions:
        name = "measured eta" if len(study.conditions) == 1 else f"measured eta ({condition.name})"
        rows.append({"scenario": name} | _measured(study, condition, tables))

    trajectories = []
    for row in rows:
        if row["skipped"]:
            continue
        try:
            base = study.market if row["condition"] else Scenario()
            simulation = simulate(base, eta=row["eta"], model_eta=None)
        except InputError as error:
            row["skipped"] = str(error).partition(". Lower")[0].rstrip(".")
            continue
        scenario, verdict = simulation.scenario, threshold(simulation.scenario).summary()
        row |= {"alpha": scenario.alpha, "lambda": scenario.lambda_, "steps": scenario.steps}
        row |= simulation.summary() | {name: verdict[name] for name in ("critical_alpha", "pooling_to_stop")}
        trajectories.append(labelled(simulation.trajectory, {"scenario": row["scenario"]}))
    return {"market": pd.DataFrame(rows), "market_steps": pd.concat(trajectories, ignore_index=True)}
