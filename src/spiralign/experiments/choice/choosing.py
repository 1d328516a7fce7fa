"""From a choice experiment's fit to the alpha and rho of a forecast."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from spiralign.core.errors import InputError
from spiralign.market.beliefs import Choosing, Interval
from spiralign.market.scenario import Scenario
from spiralign.runs.folder import read_tables
from spiralign.runs.manifest import read_manifest


def read_choosing(folder: str | Path | None) -> Choosing:
    """Return what the run folder of `choice fit` says about users, or without one what the paper does."""
    if folder is None:
        return Choosing.of_paper()
    manifest = read_manifest(Path(folder))
    if manifest.get("kind") != "choice":
        raise InputError(
            f"{folder} is no fit of a choice experiment. Name the --out of 'spiralign choice fit'."
        )
    fit = read_tables(Path(folder), manifest)["fit"].iloc[0]
    if fit["alpha_missing"]:
        raise InputError(f"{folder} has no alpha, since {fit['alpha_missing']}. Forecast without this fit.")
    alpha, rho = (Interval(*(fit[name + end] for end in ("", "_low", "_high"))) for name in ("alpha", "rho"))
    whose = "a fit to simulated participants, not people" if fit["simulated"] else "the choice experiment"
    return Choosing.fitted(
        alpha, None if fit["rho_missing"] else rho, np.nan_to_num(fit["correlation"]), whose
    )


def choosing_for(scenario: Scenario, known: Choosing, named: Collection[str] = ()) -> Choosing:
    """Return `known`, with the scenario's alpha or rho in its place if that was `named` or changed."""
    alpha, rho = (
        getattr(scenario, name) if name in named or not scenario.has_default(name) else None
        for name in ("alpha", "rho")
    )
    return known.fixing(alpha, rho)
