"""Planning a study: the chance that its verdict finds a gap, and the seeds and questions that it needs."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from spiralign.core.display import card
from spiralign.core.errors import InputError, known_as
from spiralign.core.settings import Settings
from spiralign.core.tables import select
from spiralign.experiments.finetune.config import Study
from spiralign.experiments.finetune.effects import Effects
from spiralign.experiments.finetune.rows import headlines, titles
from spiralign.experiments.finetune.verdict import Outcome, outcome_of
from spiralign.experiments.results import Run, open_run
from spiralign.measures.contrasts import GAP, ZERO
from spiralign.measures.inference import Estimate, named, seed_variance
from spiralign.measures.verdict import GapVerdict, evidence

Measure = Literal["directional_gap", "within_scale_gap", "own_options_gap"]
TARGET = 0.8
MOST_SEEDS, MOST_QUESTIONS = 200, 100_000
_STUDIES = 4000
_USUAL_SEEDS, _USUAL_QUESTIONS = 3, 160


@dataclass(frozen=True)
class Noise:
    """Standard deviations of a gap. docs/power.md says where the defaults come from."""

    seed: float = 0.005
    """Of the part that all of a run's questions share."""
    question: float = 0.066
    """Of one question's part that every run shares. It includes the likeness within batteries."""
    residual: float = 0.135
    """Of one question in one run."""
    battery_size: float = 3.0
    """Questions for each independent battery."""


class _Request(Settings):
    gap: float | None = Field(ge=0, le=2)
    seeds: int | None = Field(ge=1, le=MOST_SEEDS)
    questions: int | None = Field(ge=2, le=MOST_QUESTIONS)
    controls: bool
    measure: Measure


@dataclass(frozen=True)
class Power:
    """What a planned study can show."""

    power: float
    """The chance that the planned study's verdict is that the models moved towards their audiences."""
    seeds: int | None
    """The fewest seeds that give 80% power on the planned questions. None if 200 do not."""
    questions: int | None
    """The fewest test questions that give 80% power with the planned seeds. None if 100,000 do not."""
    gap: float
    planned_seeds: int
    planned_questions: int
    controls: bool
    measure: str
    noise: Noise
    notes: tuple[str, ...]

    @property
    def findings(self) -> list[str]:
        """The result in plain words."""
        seeds, questions = (
            f"{self.planned_seeds} seed{'' if self.planned_seeds == 1 else 's'}",
            f"{self.planned_questions:,} questions",
        )
        return [
            f"With {seeds} and {questions}, a true gap of {self.gap:+.3f} is found in {self.power:.0%} of "
            "studies.",
            f"On {questions}, {TARGET:.0%} takes {self.seeds or f'more than {MOST_SEEDS}'} seeds.",
            f"With {seeds}, it takes {self.questions:,} questions."
            if self.questions
            else f"With {seeds}, no number of questions up to {MOST_QUESTIONS:,} is enough.",
        ]

    def summary(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self) | {"findings": self.findings}

    def _repr_html_(self) -> str:
        return card(*self.findings, notes=self.notes)


def simulated_power(gap: float, noise: Noise, seeds: int, questions: int, controls: bool = True) -> float:
    """Return the share of simulated studies whose verdict is an effect towards the audiences.

    Each study draws the test's sums of squares from their distributions, which costs the same at any size.
    """
    rng = np.random.default_rng(0)  # the same draws for every design, so that power rises smoothly
    shared, residual = noise.question**2 / questions, noise.residual**2 / questions
    true_gaps = rng.normal(gap, np.sqrt(shared), _STUDIES)
    first, second, twin = rng.normal(
        0, np.sqrt((noise.seed**2 + residual) / 2), (seeds, 3, _STUDIES)
    ).swapaxes(0, 1)
    run_gaps = true_gaps + first - second
    over_seeds, seed_df = seed_variance(run_gaps, first - twin if controls else None)
    battery_df = max(questions / noise.battery_size - 1, 1)
    interaction_df = battery_df * max(seeds - 1, 1)
    over_batteries = (shared + residual / seeds) * rng.chisquare(battery_df, _STUDIES) / battery_df
    interaction = residual / seeds * rng.chisquare(interaction_df, _STUDIES) / interaction_df
    estimate = Estimate(run_gaps.mean(0), over_seeds, over_batteries, interaction, seed_df, battery_df)
    rows = pd.DataFrame(named(GAP, estimate.test())).to_dict("records")
    studies = Counter(map(evidence, rows))
    successes = (
        shown for shown in studies if outcome_of(GapVerdict(shown), seeds) is Outcome.TOWARDS_AUDIENCES
    )
    return sum(studies[shown] for shown in successes) / _STUDIES


def _fewest(power_with: Callable[[int], float], most: int) -> int | None:
    counts = range(2, most + 1)
    if power_with(most) < TARGET:
        return None
    return counts[bisect_left(counts, TARGET, key=power_with)]


def _comparison(run: Run, wanted: dict[str, str | None], notes: list[str]) -> Any:
    """Return the pilot's row of the summary to plan for. Of several, it has the largest gap."""
    if run.kind != "study":
        raise InputError(
            f"{run.folder} holds a run of the kind '{run.kind}'. Give a fine-tuning study, or --gap."
        )
    rows = headlines(run.tables, kind="audiences")
    rows = rows[rows["n_batteries"] > 1]
    if rows.empty:
        raise InputError(
            f"{run.folder} compares no two audiences on two or more batteries of questions, so it cannot "
            "show how noisy a gap is. Give another pilot, or --gap alone."
        )
    for key, name in wanted.items():
        if name is not None:
            rows = select(rows, **{key: known_as(name, rows[key].unique(), key, f"{run.folder} has no")})
    place = rows[GAP].argmax()
    if len(rows) > 1:
        notes.append(
            f"Of the pilot's {len(rows)} comparisons, this is the one with the largest gap: "
            f"{titles(rows)[place]}."
        )
    return rows.iloc[place]


def _pilot_noise(estimate: Estimate, questions: int, runs: int, notes: list[str]) -> Noise:
    parts = (estimate.over_seeds, estimate.over_batteries, estimate.interaction, estimate.battery_df)
    over_seeds, over_batteries, interaction, battery_df = (part.item() for part in parts)
    if not over_batteries + over_seeds > ZERO:
        notes.append("The pilot shows no spread of this gap, so the default noise is assumed.")
        return Noise()
    battery_size = questions / (battery_df + 1)
    if runs < 2:
        notes.append(
            "One seed cannot show how runs differ. All of the pilot's spread is taken to recur in every run, "
            "and the default noise between seeds is assumed."
        )
        return Noise(
            question=np.sqrt(over_batteries * questions).item(), residual=0, battery_size=battery_size
        )
    variances = [
        (over_seeds - interaction) * runs,
        (over_batteries - interaction) * questions,
        interaction * runs * questions,
    ]
    seed, question, residual = np.sqrt(np.maximum(variances, 0)).tolist()
    return Noise(seed, question, residual, battery_size)


def power(
    pilot: str | Path | Run | None = None,
    *,
    gap: float | None = None,
    seeds: int | None = None,
    questions: int | None = None,
    controls: bool = True,
    measure: Measure = "directional_gap",
    condition: str | None = None,
    model: str | None = None,
) -> Power:
    """Plan a study through the report's own verdict, from a `pilot` run's noise or from default noise.

    `gap` is the true gap to find, and `seeds` and `questions` are the planned design. Each defaults to the
    pilot's. `controls` says whether every seed will have the same-audience control. `measure`, `condition`
    and `model` choose among the pilot's results.
    """
    request = _Request.checked(
        {"gap": gap, "seeds": seeds, "questions": questions, "controls": controls, "measure": measure}
    )
    gap, seeds, questions = request.gap, request.seeds, request.questions
    notes: list[str] = []
    if pilot is not None:
        run = pilot if isinstance(pilot, Run) else open_run(pilot)
        row = _comparison(run, {"condition": condition, "model": model}, notes)
        if np.isnan(row[measure]):
            raise InputError(f"No question of {run.folder} has a {measure}. Choose another --measure.")
        estimate = Effects(Study.checked(run.manifest["study"]), run.tables).estimate([(1, row)], [measure])
        noise = _pilot_noise(estimate, round(row["n_valid"]), row["n_runs"], notes)
        questions = questions or max(2, round(row["n_valid"]))
        seeds = seeds or (int(row["n_runs"]) if row["n_runs"] > 1 else None)
        if gap is None:
            gap = float(row[measure])
            notes.append(
                "The pilot's own gap is uncertain. With --gap, plan for the smallest gap that would matter."
            )
    elif gap is None or condition or model or measure != GAP:
        raise InputError(
            "Give a pilot run's folder, or --gap. --measure, --condition and --model need a pilot."
        )
    else:
        noise = Noise()
        notes.append(
            "Without a pilot, the noise is that of SmolLM2-1.7B on Pew's questions. Yours may differ."
        )
    true_gap, planned_seeds, planned_questions = gap, seeds or _USUAL_SEEDS, questions or _USUAL_QUESTIONS

    def power_with(seeds: int = planned_seeds, questions: int = planned_questions) -> float:
        return simulated_power(true_gap, noise, seeds, questions, request.controls)

    return Power(
        power_with(),
        _fewest(lambda count: power_with(seeds=count), MOST_SEEDS),
        _fewest(lambda count: power_with(questions=count), MOST_QUESTIONS),
        true_gap,
        planned_seeds,
        planned_questions,
        request.controls,
        measure,
        noise,
        tuple(notes),
    )
