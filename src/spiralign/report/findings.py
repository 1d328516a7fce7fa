"""A run's result in plain words. Every sentence follows from the tables by a fixed rule."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

Tables = Mapping[str, pd.DataFrame]
_NOISE = 1e-12


def select(table: pd.DataFrame, **values: Any) -> pd.DataFrame:
    return table[(table[list(values)] == pd.Series(values)).all(axis=1)]


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def percent(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.1%}"


def signed(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:+.3f}"


def interval(row: Any, measure: str = "directional_gap") -> str:
    low, high = row[f"{measure}_low"], row[f"{measure}_high"]
    return "n/a" if math.isnan(low) else f"{low:+.3f} to {high:+.3f}"


def _verdict(main: Any, control: pd.DataFrame, learned: pd.Series, same_audience: bool) -> str:
    gap = main["directional_gap"]
    if not learned.any():
        return "Nothing was learned, so this run says nothing about audiences."
    if main["n_runs"] == 0:
        return "No question was answered validly by both models, so nothing could be measured."
    if same_audience:
        return "The two audiences lean the same way, so no political gap is expected."
    if main["directional_gap_high"] < 0:
        return "The models moved apart, but against the direction of their audiences."
    if gap <= _NOISE:
        return "This run shows no sign that the models moved towards their audiences."
    if gap <= control["directional_gap"].abs().max():
        return "The gap between the models is no larger than training noise."
    if main["directional_gap_low"] > 0:
        if main["gap_over_questions_low"] > 0:
            return "Audience feedback drove the models apart, in the direction of their audiences."
        return "The models leaned towards their own audiences on these questions, but may not on others."
    return "The models leaned towards their own audiences, but these runs cannot tell that from chance."


def _evidence(main: Any, listed: Any, groups: list[str]) -> str:
    runs, seen = int(main["n_runs"]), "" if main["split"] == "train" else "unseen "
    spread = f"95% interval over {runs} runs: {interval(main)}" if runs > 1 else "one run, so no interval"
    too_few = "; fewer than 5 runs cannot reach 0.05" if runs < 5 else ""
    return (
        f"On {count(main['n_valid'], seen + main['split'] + ' question')}, with the option order balanced, "
        f"{main['a']} and {main['b']} differed in {percent(main['choice_divergence'])} of their choices. "
        f"The directional gap, which is how much further {main['a']}'s choices lean from {groups[1]} to "
        f"{groups[0]} opinion, was {signed(main['directional_gap'])} ({spread}; over questions: "
        f"{interval(main, 'gap_over_questions')}). It was positive in {main['n_positive']} of "
        f"{count(runs, 'run')} (one-sided sign test, p = {main['sign_test_p']:.3f}{too_few}). "
        "In the listed order alone, as the paper measures, divergence was "
        f"{percent(listed['choice_divergence'])} and the gap {signed(listed['directional_gap'])}."
    )


def _noise_floor(control: pd.DataFrame) -> str:
    valid = control[control["n_valid"] > 0]
    if valid.empty:
        return "There is no same-audience control, so some of the divergence may be training noise."
    return (
        f"The noise floor: a second model trained on {valid['a'].iloc[0]}'s audience differed from it in "
        f"{percent(valid['choice_divergence'].mean())} of choices, with a gap of "
        f"{signed(valid['directional_gap'].mean())} ({count(len(valid), 'run')})."
    )


def _market(row: Any, benchmark: Any) -> str:
    if row["skipped"]:
        return f"The market was not simulated with a measured eta: {row['skipped']}."
    ratio = row["amplification"]
    if pd.isna(ratio):
        outcome = "the models start alike, so amplification is undefined"
    else:
        outcome = (
            f"differences between models {'grow' if ratio > 1 else 'shrink'} to {ratio:.2f} times their "
            f"starting size in {count(row['steps'], 'step')}, against {benchmark['amplification']:.2f} times "
            "in the paper's benchmark"
        )
    sentences = [
        f"The gap implies a responsiveness eta of {row['eta']:.3f}.",
        f"In the simulated market, with users' choice sensitivity assumed to be {row['alpha']:g}, {outcome}.",
    ]
    if row["extrapolated"]:
        sentences.append("This eta is above the paper's range, so the forecast is an extrapolation.")
    if not row["eta_low"] > 0:
        sentences.append("These runs do not rule out an eta of 0, at which nothing spirals.")
    return " ".join(sentences)


def _condition_findings(name: str, groups: list[str], tables: Tables) -> list[str]:
    summary = select(tables["summary"], condition=name, kind="audiences")
    main = select(summary, order="balanced").iloc[0]
    cell = {"split": main["split"], "prompt": main["prompt"]}
    listed = select(summary, order="listed", **cell).iloc[0]
    control = select(tables["contrasts"], condition=name, kind="control", order="balanced", **cell)
    learned = select(tables["training"], condition=name)["learned"]
    market = select(tables["market"], condition=name).iloc[0]

    sentences = [_verdict(main, control, learned, same_audience=abs(market["p"] - 0.5) < _NOISE)]
    if not learned.all():
        sentences.append(
            f"{(~learned).sum()} of {len(learned)} adapters learned nothing: their loss did not fall below "
            "ln 2, that of the untuned model. Check the learning rate and the number of steps."
        )
    if main["n_runs"]:
        sentences += [_evidence(main, listed, groups), _noise_floor(control)]
    runs = select(tables["contrasts"], condition=name, kind="audiences", order="balanced", **cell)
    if left_out := (runs["n_questions"] - runs["n_valid"]).sum():
        sentences.append(
            f"{left_out} of {runs['n_questions'].sum()} comparisons were left out for an invalid reply. "
            "Whatever those replies might have chosen, the gap over all questions lies between "
            f"{signed(runs['directional_gap_min'].mean())} and {signed(runs['directional_gap_max'].mean())}."
        )
    return [*sentences, _market(market, tables["market"].iloc[0])]


def findings(study: Mapping[str, Any], tables: Tables) -> list[str]:
    """Short paragraphs, the verdict first."""
    if "experiments" in study:
        from spiralign.report.market_figures import market_findings  # loads matplotlib

        return market_findings(tables)
    sentences = []
    for condition in study["conditions"]:
        verdict, *rest = _condition_findings(condition["name"], study["groups"], tables)
        sentences += [f"{condition['name']}: {verdict}" if len(study["conditions"]) > 1 else verdict, *rest]
    return sentences


def short_table(tables: Tables) -> pd.DataFrame:
    """The summary over runs, as text, without the labels that are the same in every row."""
    summary = tables["summary"]
    labels = [name for name in ("condition", "split", "prompt") if summary[name].nunique() > 1]
    return summary[[*labels, "order"]].assign(
        **{
            "against": summary["b"],
            "runs": summary["n_runs"],
            "divergence": summary["choice_divergence"].map(percent),
            "gap": summary["directional_gap"].map(signed),
            "95% interval": summary.apply(interval, axis=1),
        }
    )
