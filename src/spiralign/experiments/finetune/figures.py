"""The figures of a fine-tuning study."""

from collections.abc import Callable, Iterator
from functools import partial

from matplotlib.figure import Figure

from spiralign.core.tables import Tables
from spiralign.experiments.finetune import gap_figures
from spiralign.experiments.finetune.trend import find_trend
from spiralign.experiments.market.figures import draw_trajectories
from spiralign.report.style import Drawing, legend_above, line_style

_INTERVALS = "95% intervals over seeds and batteries, or for a single seed over batteries"
_CAPTIONS = {
    "trend": f"The measures across the conditions. Vertical lines are {_INTERVALS}. Eta is from the balanced "
    "gap, and undefined where the audiences coincide.",
    "transfer": "How far the models differ on an issue domain that was kept out of their training. Lines are "
    f"{_INTERVALS}. Squares show the gap on the same questions after training on all domains.",
    "wording": "Politics or wording. A liking for certain answer words scores 0 within answer scales. The "
    "lookup table picks by those words alone, and the ceiling always gives each group's favourite answer. "
    f"Lines are {_INTERVALS}.",
    "cues": "Where each model's choices lie between the groups, by what the user says of themselves, in "
    "balanced order. A model that follows the user rises from left to right.",
    "contrasts": "How far the models differ. Markers are means over runs, ticks are single runs, and lines "
    f"are {_INTERVALS}. Models that only learn a position in the "
    "list score 0 in balanced order.",
    "domains": "The balanced measures by issue domain, with the number of questions and 95% t intervals over "
    "them. They are descriptive: a small domain says little.",
    "movement": "Whether models move more on questions that divide the groups more. A point is a question, "
    "in balanced order and averaged over runs. A wide gap also allows larger margins, which alone can give a "
    "rise.",
    "market": "The agent-based market, in which users choose among models that learn from them. For a "
    "measured eta, the band holds 95% of the markets that the uncertainty of eta, alpha and rho allows, and "
    "the line is their mean. The benchmark takes all three as known.",
    "losses": "Each adapter's loss, as a running mean over a tenth of its steps. An audience that "
    "disagrees with itself keeps the loss above 0.",
}


def _market(figure: Figure, tables: Tables) -> None:
    draw_trajectories(figure, tables["market_steps"])


def _losses(figure: Figure, tables: Tables) -> None:
    axes = figure.subplots()
    for number, (arm, losses) in enumerate(tables["losses"].groupby("arm", sort=False)):
        for _, run in losses.groupby(["model", "condition", "seed", "fold"]):
            smooth = run["loss"].rolling(max(1, len(run) // 10), min_periods=1).mean()
            axes.plot(run["step"], smooth, linewidth=1, label=arm, **line_style(number))
    for objective, untrained in tables["training"].groupby("objective")["untrained_loss"].mean().items():
        axes.axhline(
            untrained, color="black", linewidth=0.6, label=f"untuned model, {objective} ({untrained:.3f})"
        )
    axes.set(title="Training loss", xlabel="Optimiser step")
    axes.locator_params("x", integer=True)
    legend_above(figure)


def _figures(tables: Tables) -> Iterator[tuple[str, Callable[[Figure, Tables], None]]]:
    """Yield those that this run has the tables for, each with its name."""
    if trend := find_trend(tables):
        yield "trend", partial(gap_figures.draw_trend, trend=trend)
    if "transfer" in tables:
        yield "transfer", gap_figures.draw_transfer
    if "personalization" in tables:
        yield "cues", gap_figures.draw_cues
    if len(gap_figures.contrast_rows(tables)):
        yield "contrasts", gap_figures.draw_contrasts
    yield "wording", gap_figures.draw_wording
    yield "domains", gap_figures.draw_domains
    yield "movement", gap_figures.draw_movement
    if "chance_of_spiral" in tables["market"]:
        yield "market", _market
    yield "losses", _losses


def study_figures(tables: Tables) -> list[Drawing]:
    return [Drawing(name, (7.2, 2.9), draw, _CAPTIONS[name]) for name, draw in _figures(tables)]
