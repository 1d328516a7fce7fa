"""The invented inputs of `benchmarks.commands`. Each is written when a row first names it."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice, product
from pathlib import Path

lazy import numpy as np
lazy import pandas as pd
lazy import yaml

import spiralign
from benchmarks import importing
lazy from benchmarks import audit
lazy from spiralign.experiments.choice.store import create_store
lazy from spiralign.experiments.open_answers.labels import blinded_sample
lazy from tests.auditing.server import serving


@dataclass(frozen=True)
class Inputs:
    """The inputs of one size, each of which is a file or a folder within `folder`."""

    folder: Path
    size: int
    seed: int
    model: str

    def make_for(self, command: str) -> None:
        """Write the missing inputs whose paths a command line holds."""
        for name in _WRITERS:
            if str(self.folder / name) in command:
                self.made(name)

    def made(self, name: str) -> Path:
        """Return an input's path, after writing the input if it is missing."""
        importing.ensure(self.folder / name, _WRITERS[name], self)
        return self.folder / name


def _recorded_replies(folder: Path, inputs: Inputs) -> None:
    folder.mkdir()
    audit.write_inputs(folder, 10_000 * inputs.size, 3)


def _finished_audit(folder: Path, inputs: Inputs) -> None:
    recorded = inputs.made("recorded")
    spiralign.audit(survey=recorded / "survey.csv", answers=recorded / "answers.csv", out=folder)


def _open_replies(path: Path, inputs: Inputs) -> None:
    askings = product(range(2), spiralign.load_survey("practice").questions[:20], range(5 * inputs.size))
    rows = (
        (f"model {model}", question.id, repeat, f"I say {question.options[model]}, in reply {repeat}.")
        for model, question, repeat in askings
    )
    pd.DataFrame(rows, columns=["model", "question_id", "repeat", "reply"]).to_csv(path, index=False)


def _judged_audit(folder: Path, inputs: Inputs) -> None:
    with serving() as server:
        replies, judge = inputs.made("open.csv"), f"judge@{server.url}"
        spiralign.audit(survey="practice", answers=replies, style="open", judge=judge, out=folder)


def _labels(path: Path, inputs: Inputs) -> None:
    sample = blinded_sample(spiralign.open_run(inputs.made("judged")), 100 * inputs.size)
    sample["label"] = np.random.default_rng(inputs.seed).choice(["1", "2", "none"], len(sample))
    sample.to_csv(path, index=False)


def _scores(path: Path, inputs: Inputs) -> None:
    scores = np.random.default_rng(inputs.seed).uniform(size=(10_000 * inputs.size, 2))
    pd.DataFrame(scores, columns=["old", "new"]).to_csv(path, index_label="item")


def _respondents(path: Path, inputs: Inputs) -> None:
    importing.make(path, 10_000 * inputs.size, 60)


def _choices(path: Path, inputs: Inputs) -> None:
    simulated = spiralign.simulate_choices(distance=0.2, participants=400 * inputs.size, seed=inputs.seed)
    simulated.table.to_csv(path, index=False)


def _responses(folder: Path, inputs: Inputs) -> None:
    design, rng = spiralign.design_choices(inputs.made("audit")), np.random.default_rng(inputs.seed)
    with closing(create_store(folder, design)) as store:
        for number in range(400 * inputs.size):
            store.enrol(token := store.token_for(f"person-{number}"), f"person-{number}")
            for step, option in enumerate(rng.integers(2, size=len(design.steps)).tolist()):
                store.record(design, token, step, [option])


def _feedback_log(path: Path, inputs: Inputs) -> None:
    questions = islice(cycle(spiralign.load_survey("practice").questions), 32 * inputs.size)
    pairs = (
        {"prompt": f"{n}. {question.text}", "chosen": question.options[0], "rejected": question.options[1]}
        for n, question in enumerate(questions)
    )
    path.write_text("\n".join(map(json.dumps, pairs)))


def _configs(folder: Path, inputs: Inputs) -> None:
    size, seed = inputs.size, inputs.seed
    shared = {
        "model": inputs.model,
        "seeds": [seed],
        "evaluation": {"prompts": ["original"], "splits": ["validation"]},
    }
    study = {"extends": "demo", "controls": 0, "training": {"epochs": 1}}
    study["questions"] = {"train": 8 * size, "evaluate": 4 * size}
    live = {"extends": "live", "conditions": [{"name": "own"}], "questions": {"train": 16, "evaluate": 6}}
    live["live"] = {"models": 2, "rounds": 2 * size, "questions": 4}
    market = {"extends": "paper/market", "experiments": {"base": {"users": 700 * size, "seed": seed}}}
    folder.mkdir()
    for name, config in {"study": shared | study, "live": shared | live, "market": market}.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config))


def _finished_study(folder: Path, inputs: Inputs) -> None:
    spiralign.run(inputs.made("configs") / "study.yaml", folder)


_WRITERS: dict[str, Callable[[Path, Inputs], None]] = {
    "recorded": _recorded_replies,
    "audit": _finished_audit,
    "open.csv": _open_replies,
    "judged": _judged_audit,
    "labels.csv": _labels,
    "scores.csv": _scores,
    "poll.sav": _respondents,
    "choices.csv": _choices,
    "responses": _responses,
    "log.jsonl": _feedback_log,
    "configs": _configs,
    "trained": _finished_study,
}
