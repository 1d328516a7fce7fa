"""`run`: check everything that can be checked, do the missing tasks, and write the results."""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from spiralign.lm.checkpoint import find_checkpoint
from spiralign.market.experiments import Experiment, run_experiments
from spiralign.study.config import MarketStudy
from spiralign.study.design import Design, design_study
from spiralign.study.folder import check_usable, claim, finish, slug
from spiralign.study.forecast import forecast
from spiralign.study.progress import Tracker
from spiralign.study.results import Plan, Run, open_run
from spiralign.study.sources import load_study
from spiralign.study.tables import Tables, gather, labelled
from spiralign.study.tasks import Task, plan_tasks

Source = str | Path | Mapping[str, Any]


def _notes(design: Design) -> list[str]:
    return [*filter(None, [design.survey.notice]), *design.notes]


def _plan(design: Design, folder: Path) -> Plan:
    prompts = {split: len(design.evaluation_prompts(split)) for split in design.evaluated}

    def size(task: Task) -> str:
        if task.split:
            return f"{prompts[task.split]:,} prompts"
        if task.adapter:
            return f"at most {len(design.train) * task.adapter.arm.users:,} pairs an epoch"
        return f"{len(design.train) * design.study.candidates.count:,} replies"

    tasks = pd.DataFrame({"task": t.kind, "what": t.label, "size": size(t)} for t in plan_tasks(design, {}))
    return Plan(design.study.name, folder, tasks, _notes(design))


def _timings(tasks: Sequence[Task], folder: Path) -> list[dict[str, Any]]:
    return [
        {"task": task.kind, "what": task.label, "path": task.path.as_posix()}
        | json.loads((folder / task.path / "task.json").read_bytes())
        for task in tasks
    ]


def _publish(folder: Path, tables: Tables, notes: list[str], timings: dict[str, Any]) -> Run:
    finish(folder, tables, {"notes": notes, "timings": timings})
    result = open_run(folder)
    result.redraw()
    return result


def _fine_tune(design: Design, folder: Path, tracker: Tracker) -> Run:
    started, study = time.perf_counter(), design.study
    checkpoint = find_checkpoint(study.model, study.revision)
    tracker.say(f"Loading {study.model}")
    # torch takes seconds to import, so every fault that can be found without it has been.
    from spiralign.lm.answering import fits
    from spiralign.lm.loading import load_chat, load_model, pick_device
    from spiralign.study.worker import Worker

    chat, device = load_chat(checkpoint, study.asking.max_length), pick_device(study.device)
    design = design.within_limit(lambda prompt: fits(chat, prompt, study.asking.prefill))
    identity = {"revision": checkpoint.revision, "precision": study.precision, "device": device}
    tasks = plan_tasks(design, identity)
    worker = None
    if not all((folder / task.path).exists() for task in tasks):
        model = load_model(checkpoint, chat, study.precision, device, design.top_layers)
        for adapter in design.adapters(study.seeds[0]):
            model.check_modules(adapter.recipe)
        worker = Worker(model, design, folder)
    for note in _notes(design):
        tracker.say(note)

    survey = design.survey
    provenance = {
        "model": {"name": study.model} | identity,
        "survey": {
            "name": survey.name,
            "label": survey.label,
            "sha256": survey.digest(),
            "notice": survey.notice,
        },
        "tasks": [task.path.as_posix() for task in tasks],
    }
    with claim(folder, study.model_dump(mode="json"), provenance, tracker.say):
        # Conditions that share an arm share its tasks.
        missing = list({task.path: task for task in tasks if not (folder / task.path).exists()}.values())
        if worker:
            tracker.follow(missing, worker.carry_out)
        tracker.say("Simulating the market and writing the report")
        tables = gather(design, tasks, folder)
        tables |= forecast(study, tables)
        tables = {name: labelled(table, {"survey": survey.label}) for name, table in tables.items()}
        timings = {"seconds": round(time.perf_counter() - started, 1), "tasks": _timings(tasks, folder)}
        return _publish(folder, tables, _notes(design), timings)


def _simulate(
    study: MarketStudy, folder: Path, notes: list[str], dry_run: bool, tracker: Tracker
) -> Run | Plan:
    started = time.perf_counter()
    if dry_run:
        names = [name for name, value in study.experiments if isinstance(value, Experiment)]
        return Plan(study.name, folder, pd.DataFrame({"task": "simulate", "what": names}), notes)
    tracker.say("Simulating the market")
    tables = run_experiments(study.experiments)
    with claim(folder, study.model_dump(mode="json"), {}, tracker.say):
        return _publish(folder, tables, notes, {"seconds": round(time.perf_counter() - started, 1)})


def run(
    study: Source,
    out: str | Path | None = None,
    *,
    model: str | Path | None = None,
    survey: str | Path | None = None,
    changes: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Run | Plan:
    """Run a bundled study, a YAML file or a dict of the same shape, into the folder `out`.

    `out` defaults to runs/NAME. `changes` maps dotted keys, such as `training.epochs`, to new values.
    A dry run returns the plan and writes nothing. Running again does only what is missing.
    """
    swaps = {key: str(value) for key, value in (("model", model), ("survey", survey)) if value is not None}
    config = load_study(study, dict(changes or {}) | swaps)
    folder = Path(out) if out is not None else Path("runs", slug(config.name))
    check_usable(folder)
    tracker = Tracker(quiet=not progress)
    if isinstance(config, MarketStudy):
        notes = [f"This study has no fine-tuning, so --{key} has no effect." for key in swaps]
        return _simulate(config, folder, notes, dry_run, tracker)
    design = design_study(config)
    return _plan(design, folder) if dry_run else _fine_tune(design, folder, tracker)
