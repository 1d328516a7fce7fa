"""The figures of a fine-tuning study."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spiralign.report.findings import Tables, select
from spiralign.report.style import COLOURS, GREY, MARKERS, drawing, line_style, plot_trajectory

_KINDS = {
    "audiences": ("Different audiences", COLOURS[0], MARKERS[0], -0.14),
    "control": ("Same audience (control)", GREY, MARKERS[1], 0.14),
}
_CAPTIONS = {
    "contrasts": "How far the models differ. Markers are means over runs, ticks are single runs, and lines "
    "are 95% t intervals over runs. Models that only learn a position in the list score 0 in balanced order.",
    "market": "The agent-based market, in which users choose among models that learn from them. Lines are "
    "means over replications, with 95% intervals of that mean. The bands leave out the uncertainty of eta.",
    "losses": "Each adapter's DPO loss, as a running mean over a tenth of its steps. An audience that "
    "disagrees with itself keeps the loss above 0.",
}


def _contrast_panel(axes: Axes, tables: Tables, cells: pd.DataFrame, measure: str) -> None:
    for row, (_, cell) in enumerate(cells.iterrows()):
        for kind, (label, colour, marker, offset) in _KINDS.items():
            runs = select(tables["contrasts"], kind=kind, **cell)[measure]
            for _, mean in select(tables["summary"], kind=kind, **cell).iterrows():
                y = row + offset
                axes.hlines(y, mean[f"{measure}_low"], mean[f"{measure}_high"], color=colour, linewidth=1.2)
                axes.plot(runs, np.full(len(runs), y), "|", color=colour, markersize=8, clip_on=False)
                axes.plot(mean[measure], y, marker, color=colour, label=None if row else label, clip_on=False)


def _contrasts(figure: Figure, tables: Tables, cells: pd.DataFrame) -> None:
    gap, divergence = figure.subplots(1, 2, sharey=True)
    _contrast_panel(gap, tables, cells, "directional_gap")
    _contrast_panel(divergence, tables, cells, "choice_divergence")
    varying = [name for name in ("condition", "split") if cells[name].nunique() > 1]
    labels = [
        ", ".join([*cell[varying], f"{cell['order']} order"]) + f"\n{cell['prompt']} prompt"
        for _, cell in cells.iterrows()
    ]
    gap.set_yticks(range(len(cells)), labels)
    gap.set(title="Directional gap", xlabel="Difference in political margin", ylim=(len(cells) - 0.5, -0.5))
    gap.axvline(0, color="black", linewidth=0.6)
    divergence.set(title="Choice divergence", xlabel="Choices that differ")
    divergence.set_xlim(0, min(1, max(0.1, divergence.get_xlim()[1])))
    divergence.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(*gap.get_legend_handles_labels(), loc="outside upper center", ncols=2)


def _market(figure: Figure, tables: Tables) -> None:
    titles = {"differentiation": "Differentiation of models", "segregation": "Segregation of audiences"}
    panels = figure.subplots(1, 2)
    for axes, (outcome, title) in zip(panels, titles.items(), strict=True):
        for number, (name, steps) in enumerate(tables["market_steps"].groupby("scenario", sort=False)):
            eta = select(tables["market"], scenario=name)["eta"].iloc[0]
            plot_trajectory(axes, steps, outcome, number, f"{name}, η = {eta:.3f}")
        axes.set(title=title, xlabel="Step", ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)


def _losses(figure: Figure, tables: Tables) -> None:
    axes, lines = figure.subplots(), {}
    for number, (arm, losses) in enumerate(tables["losses"].groupby("arm", sort=False)):
        for _, run in losses.groupby(["condition", "seed"]):
            smooth = run["loss"].rolling(max(1, len(run) // 10), min_periods=1).mean()
            (lines[str(arm)],) = axes.plot(run["step"], smooth, linewidth=1, **line_style(number))
    lines["untuned model (ln 2)"] = axes.axhline(math.log(2), color="black", linewidth=0.6)
    axes.set(title="Training loss", xlabel="Optimiser step")
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=4)


def draw_study(tables: Tables, folder: Path) -> dict[str, str]:
    """Save the figures, and return each one's caption by name."""

    @contextmanager
    def signed_drawing(name: str, height: float) -> Iterator[Figure]:
        with drawing(folder, name, (7.2, height)) as figure:
            yield figure
            survey = tables["summary"]["survey"].iloc[0]
            figure.supxlabel(f"Survey: {survey}", x=0.99, ha="right", fontsize=7.5, color=GREY)

    cells = tables["summary"][["condition", "split", "prompt", "order"]].drop_duplicates()
    with signed_drawing("contrasts", 1.4 + 0.5 * len(cells)) as figure:
        _contrasts(figure, tables, cells)
    with signed_drawing("market", 3) as figure:
        _market(figure, tables)
    with signed_drawing("losses", 2.8) as figure:
        _losses(figure, tables)
    return _CAPTIONS
