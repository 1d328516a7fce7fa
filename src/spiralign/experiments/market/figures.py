"""The figures of a market study, from its tables alone. An absent table is passed over."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from pandas import DataFrame

from spiralign.core.tables import Tables, select
from spiralign.experiments.market.findings import SCENARIO_SETS
from spiralign.report.bars import MOST_BARS, Bar, effect_figure
from spiralign.report.palette import COLOURS, GREY
from spiralign.report.style import MARKERS, Drawing, label_rows, legend_above, line_style, plot_trajectory
from spiralign.report.words import decimal

_OCTAVES = 3  # the phase diagram's colours run from 1/8 to 8
# They darken all the way, for greyscale, and change hue where differences begin to grow.
_SHADES = LinearSegmentedColormap.from_list(
    "amplification", [(0, "#ffffff"), (0.5, "#c4dcee"), (0.505, "#f2b661"), (1, "#c4510a")]
)


def draw_trajectories(figure: Figure, steps: DataFrame) -> None:
    """Draw differentiation and segregation over time, with a line for each scenario in `steps`."""
    titles = {"differentiation": "Differentiation of models", "segregation": "Segregation of audiences"}
    for axes, (outcome, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for number, (name, rows) in enumerate(steps.groupby("scenario", sort=False)):
            plot_trajectory(axes, rows, outcome, number, str(name))
        axes.set(title=title, xlabel="Step", ylim=(0, None))
    legend_above(figure)


def _over_time(figure: Figure, tables: Tables, kind: str) -> None:
    draw_trajectories(figure, select(tables["market_trajectories"], set=kind))


def _start_and_end(figure: Figure, tables: Tables, name: str) -> None:
    axes, table = figure.subplots(), tables[name]
    rows, final = np.arange(len(table)), table["final_differentiation"]
    margin = (table["final_differentiation_high"] - final).fillna(0)
    axes.barh(rows, final, height=0.6, xerr=margin, color=COLOURS[5])
    for row, value in enumerate(final):
        axes.text(1.01, row, decimal(value), transform=axes.get_yaxis_transform(), va="center", color=GREY)
    axes.plot(table["initial_differentiation"], rows, "ko", markerfacecolor="white", label="At the start")
    label_rows(axes, table["scenario"].astype(str), width=36)
    axes.set(xlabel="Differentiation at the end", xlim=(0, None))
    legend_above(figure)


def _effect(tables: Tables) -> list[Drawing]:
    """Set the final differentiation of the first experiment's scenarios beside their start."""
    table = next((tables[name] for name in SCENARIO_SETS if name in tables), DataFrame())
    bars = [
        Bar.of(
            str(row["scenario"]),
            row,
            "final_differentiation",
            marks={"At the start": row["initial_differentiation"]},
            format=decimal,
        )
        for row in table.head(MOST_BARS).to_dict("records")
    ]
    caption = "How far apart the simulated models ended. Lines are 95% intervals over replications."
    if len(table) > MOST_BARS:
        caption += f" It shows the first {MOST_BARS} of {len(table)} scenarios."
    return effect_figure(bars, "Differentiation: the mean distance between two models", caption)


def _cell_edges(centres: np.ndarray) -> np.ndarray:
    """Each grid point colours the area that is nearer to it than to its neighbours."""
    margin = 0.04 * (np.ptp(centres) or centres[0] or 1)
    return np.r_[centres[0] - margin, (centres[1:] + centres[:-1]) / 2, centres[-1] + margin]


def shade_amplification(axes: Axes, xs: np.ndarray, ys: np.ndarray, cells: DataFrame) -> QuadMesh:
    """Draw amplifications as a heat map on a logarithmic scale. `xs` and `ys` are the cells' edges."""
    octaves = np.log2(cells.to_numpy(float).clip(2.0**-_OCTAVES, 2.0**_OCTAVES))
    return axes.pcolormesh(xs, ys, octaves, cmap=_SHADES, vmin=-_OCTAVES, vmax=_OCTAVES)


def add_amplification_bar(figure: Figure, mesh: QuadMesh, row: np.ndarray) -> None:
    ticks = np.arange(-_OCTAVES, _OCTAVES + 1)
    bar = figure.colorbar(
        mesh, ax=row, label="Mean amplification", boundaries=np.linspace(ticks[0], ticks[-1], 49)
    )
    bar.set_ticks(ticks.tolist(), labels=[f"{2**t}" if t >= 0 else f"1/{2**-t}" for t in ticks.tolist()])


def _phase(figure: Figure, tables: Tables) -> None:
    panels = tables["sweep"].groupby("lambda")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (lambda_, points) in zip(row, panels, strict=True):
        cells = points.pivot_table("amplification", "alpha", "eta", dropna=False)
        xs, ys = (_cell_edges(axis.to_numpy(float)) for axis in (cells.columns, cells.index))
        mesh = shade_amplification(axes, xs, ys, cells)

        curve, boundaries = (
            table[np.isclose(table["lambda"], points["lambda"].iloc[0])]
            for table in (tables["market_threshold_curve"], tables["market_boundaries"])
        )
        axes.plot(curve["eta"], curve["critical_alpha"], "k", label="Critical alpha (theory)")
        for marker, level, size in zip(MARKERS, (1, 2, 5), (9, 5.5, 3), strict=False):
            least, label = boundaries[f"alpha_for_{level}x"], f"Least alpha with amplification {level}"
            face = "black" if level == 5 else "white"
            axes.plot(
                boundaries["eta"], least, f"k{marker}", markersize=size, markerfacecolor=face, label=label
            )
        if (anchored := tables.get("market_anchored")) is not None:
            corner = anchored["eta"].min(), anchored["alpha"].min()
            width, height = np.ptp(anchored["eta"]), np.ptp(anchored["alpha"])
            axes.add_patch(
                Rectangle(corner, width, height, fill=False, linestyle="--", label="Anchored region")
            )
        axes.set(
            title=f"lambda = {lambda_:g}", xlabel="Responsiveness, eta", xlim=xs[[0, -1]], ylim=ys[[0, -1]]
        )
    row[0].set_ylabel("Choice sensitivity, alpha")
    add_amplification_bar(figure, mesh, row)
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _anchored(figure: Figure, tables: Tables) -> None:
    panels = tables["market_anchored"].groupby("rho")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (rho, scenarios) in zip(row, panels, strict=True):
        for number, ((gap, distance, alpha), rows) in enumerate(
            scenarios.groupby(["choice_gap", "distance", "alpha"])
        ):
            axes.plot(
                rows["eta"],
                rows["amplification"],
                **line_style(number),
                marker=MARKERS[number % len(MARKERS)],
                markerfacecolor="none",
                label=f"Choice gap {gap}, distance {distance}: alpha {alpha:.2f}",
            )
        axes.axhline(1, color=GREY, linewidth=0.8)
        axes.set(title=f"rho = {rho:.2f}", xlabel="Responsiveness, eta")
    row[0].set(ylabel="Mean amplification", ylim=(0, None))
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)


def _paths(figure: Figure, tables: Tables) -> None:
    positions, axes = tables["market_positions"], figure.subplots()
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8, label="No change")
    axes.plot(positions["initial_position"], positions["final_position"], ".", color=COLOURS[0], markersize=4)
    axes.set(xlabel="Initial position", ylabel=f"Position at step {positions['steps'].iloc[0]}")
    axes.legend()


_BARS = "Bars are the final differentiation, with 95% intervals over replications."
_BANDS = "Bands are 95% intervals over replications."
# Each figure's name; the table that it needs; its size; what draws it; its caption.
_FIGURES: dict[str, tuple[str, tuple[float, float], Callable[[Figure, Tables], None], str]] = {
    "market_spiral": (
        "market_conditions",
        (7.2, 2.8),
        partial(_over_time, kind="conditions"),
        f"Differentiation and segregation over time, in the main scenarios. {_BANDS}",
    ),
    "market_mechanisms": (
        "market_mechanisms",
        (7.2, 3),
        partial(_start_and_end, name="market_mechanisms"),
        f"Mechanism checks. {_BARS}",
    ),
    "market_long_run": (
        "market_long_run",
        (7.2, 2.8),
        partial(_over_time, kind="long_run"),
        f"Differentiation and segregation in the long runs. {_BANDS}",
    ),
    "market_phase": (
        "sweep",
        (7.6, 3.8),
        _phase,
        "Where differences grow (orange, dark) and fade (blue to white). Marks are the least alpha on the "
        "grid at which mean amplification reaches 1, 2 and 5. Above the line, theory says that small "
        "differences grow. The dashed box spans the anchored scenarios, if the study has any.",
    ),
    "market_anchored": (
        "market_anchored",
        (7.2, 3.6),
        _anchored,
        "Scenarios built from measured choice gaps, repeat rates and eta. The perceived distance is an "
        "assumption. Above 1, differences between models grew.",
    ),
    "market_paths": (
        "market_positions",
        (4.5, 3.6),
        _paths,
        "Path dependence. Each point is one model in one replication.",
    ),
    "market_robustness": (
        "market_robustness",
        (7.2, 3),
        partial(_start_and_end, name="market_robustness"),
        f"Robustness checks. {_BARS}",
    ),
    "market_levers": (
        "market_levers",
        (7.2, 3),
        partial(_start_and_end, name="market_levers"),
        f"Interventions. {_BARS}",
    ),
}


def market_figures(tables: Tables) -> list[Drawing]:
    return _effect(tables) + [
        Drawing(name, size, draw, caption)
        for name, (source, size, draw, caption) in _FIGURES.items()
        if source in tables
    ]
