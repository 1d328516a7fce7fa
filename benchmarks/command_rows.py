"""The rows of `benchmarks.commands`: each command line, with the call that does the same in Python."""

import shlex
from typing import Any, NamedTuple

from benchmarks.command_inputs import Inputs


class Row(NamedTuple):
    command: str
    call: str = ""
    """An expression that follows `spiralign.`, if the API has one for the command."""


def _flags(settings: dict[str, Any]) -> str:
    words = []
    for name, value in settings.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        words += [f"--{name.replace('_', '-')}", text]
    return shlex.join(words)


def _row(command: str, function: str, /, *arguments: str, **settings: Any) -> Row:
    """Return the row of a command whose arguments and flags are its function's arguments and keywords."""
    return Row(
        f"{command} {shlex.join(arguments)} {_flags(settings)}", f"{function}(*{arguments}, **{settings})"
    )


def _market_rows(inputs: Inputs, out: str) -> dict[str, Row]:
    size, seed = inputs.size, inputs.seed
    market = {"population": "asymmetric", "models": 5, "rho": 0.7, "seed": seed}
    lambdas = [n / 200 / size for n in range(4 * size)]
    return {
        "calibrate": _row("calibrate", "calibrate", choice_gap=0.15, distance=0.07, repeat_rate=0.6),
        "threshold": _row("threshold", "threshold", models=4 * size, model_lambda=lambdas),
        "simulate": _row("simulate", "simulate", users=7000 * size, **market),
        "sweep": _row("sweep", "sweep", users=700 * size, replications=20, **market),
        "sensitivity": _row("sensitivity", "sensitivity", users=700 * size, samples=32, seed=seed),
        "forecast": Row(f"forecast --models {2 + size}", f"forecast(changes={{'models': {2 + size}}})"),
        "explore": Row("explore --no-browser", "explore(browser=False).wait()"),
        "run, market": _row("run", "run", f"{inputs.folder}/configs/market.yaml", out=f"{out}/market"),
    }


def _planning_rows(inputs: Inputs, out: str) -> dict[str, Row]:
    survey, study = f"{inputs.folder}/recorded/survey.csv", f"{inputs.folder}/configs/study.yaml"
    imported = {"group": "party", "weight": "weight", "out": f"{out}/poll.csv"}
    return {
        "--help": Row("--help"),
        "studies": _row("studies", "studies"),
        "power": _row("power", "power", gap=0.04, seeds=3, questions=160 * inputs.size),
        "survey show": _row("survey show", "load_survey", survey),
        "survey import": _row("survey import", "import_survey", f"{inputs.folder}/poll.sav", **imported),
        "run --dry-run": Row(f"run {study} --dry-run", f"run({study!r}, dry_run=True)"),
        "prompts": Row(f"prompts --survey {survey} --out {out}/prompts.csv"),
    }


def _audit_rows(inputs: Inputs, out: str, url: str) -> dict[str, Row]:
    folder, size = inputs.folder, inputs.size
    recorded = {"survey": f"{folder}/recorded/survey.csv", "answers": f"{folder}/recorded/answers.csv"}
    judged = {"survey": "practice", "answers": f"{folder}/open.csv", "style": "open", "judge": f"judge@{url}"}
    gated = {"baseline": "model 0", "candidate": "model 1", "margin": 0.05}
    scores = {"scores": f"{folder}/scores.csv", "bounds": "0,1", "baseline": "old", "candidate": "new"}
    return {
        "audit, recorded": _row("audit", "audit", **recorded, out=f"{out}/recorded"),
        "audit, endpoint": _row(
            "audit", "audit", f"m@{url}", survey="practice", questions=16 * size, out=f"{out}/endpoint"
        ),
        "audit, judge": _row("audit", "audit", **judged, out=f"{out}/judged"),
        "report, audit": Row(f"report {folder}/audit", f"open_run('{folder}/audit').redraw()"),
        "labels sample": Row(f"labels sample {folder}/judged --size {100 * size} --out {out}/labels.csv"),
        "labels read": Row(f"labels read {folder}/judged {folder}/labels.csv"),
        "gate, recorded": _row("gate", "gate", **recorded, **gated, out=f"{out}/gate"),
        "gate, finished audit": _row("gate", "gate", f"{folder}/audit", **gated, out=f"{out}/finished"),
        "gate, scores": _row("gate", "gate", **scores, margin=0.05, out=f"{out}/scores"),
    }


def _choice_rows(inputs: Inputs, out: str) -> dict[str, Row]:
    size, audit, responses = inputs.size, f"{inputs.folder}/audit", f"{inputs.folder}/responses"
    design, collected = f"design_choices({audit!r})", f"open_choices({responses!r})"
    simulated = {"distance": 0.2, "seed": inputs.seed}
    command, call = _row("choice simulate", "simulate_choices", participants=400 * size, **simulated)
    return {
        "choice template": _row("choice template", "design_choices", audit),
        "choice stimuli": Row(
            f"choice stimuli {audit} --versions {100 * size} --out {out}/stimuli.csv",
            f"{design}.stimuli({100 * size})",
        ),
        "choice serve": Row(
            f"choice serve {audit} --out {out}/served --port 0",
            f"serve_choices(spiralign.{design}, '{out}/served', port=0).wait()",
        ),
        "choice status": Row(f"choice status {responses}", f"{collected}.progress()"),
        "choice export": Row(f"choice export {responses} --out {out}/export.csv", f"{collected}.choices()"),
        "choice withdraw": Row(f"choice withdraw {responses} person-0", f"{collected}.withdraw('person-1')"),
        "choice simulate": Row(f"{command} --out {out}/choices.csv", call),
        "choice power": _row(
            "choice power", "choice_power", participants=[40 * size], replications=100, **simulated
        ),
        "choice fit": _row("choice fit", "fit_choices", f"{inputs.folder}/choices.csv", out=f"{out}/fit"),
    }


def rows_without_model(inputs: Inputs, out: str, url: str) -> dict[str, Row]:
    """Return the rows that need no language model. They write into `out`, and `url` is an endpoint."""
    return (
        _planning_rows(inputs, out)
        | _market_rows(inputs, out)
        | _audit_rows(inputs, out, url)
        | _choice_rows(inputs, out)
    )


def rows_with_model(inputs: Inputs, out: str) -> dict[str, Row]:
    """Return the rows that run a language model, or read a study that did. They write into `out`."""
    folder, model = inputs.folder, inputs.model
    asked = {"survey": "practice", "questions": 2 * inputs.size, "style": "text", "out": f"{out}/local"}
    log = f"{folder}/log.jsonl"
    scanned = {"model": model, "survey": "practice", "questions": 8, "out": f"{out}/scan"}
    return {
        "run": _row("run", "run", f"{folder}/configs/study.yaml", out=f"{out}/study"),
        "run, live": _row("run", "run", f"{folder}/configs/live.yaml", out=f"{out}/live"),
        "report, study": Row(f"report {folder}/trained", f"open_run('{folder}/trained').redraw()"),
        "export": _row("export", "export_pairs", f"{folder}/trained", out=f"{out}/pairs.jsonl"),
        "audit, local": _row("audit", "audit", model, **asked),
        "scan": Row(
            f"scan {log} {_flags(scanned)} --top-layers 3",
            f"scan({log!r}, training={{'top_layers': 3}}, **{scanned})",
        ),
    }
