"""The flags that describe a scenario, declared once for every market command."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Annotated, Any

import typer

Command = Callable[..., None]

# A flag for each field of Scenario: what it takes, and its help. Scenario itself checks the values.
FLAGS = {
    "alpha": ("X", "Users' sensitivity to political fit. Benchmark: 4."),
    "eta": ("X", "Models' responsiveness to feedback. Benchmark: 0.05."),
    "lambda": ("X", "Regularisation towards the centre. Benchmark: 0.01."),
    "rho": ("X", "Bonus for repeating the last choice. Benchmark: 0."),
    "users": ("N", "Number of users. Benchmark: 5000."),
    "models": ("N", "Number of models. Benchmark: 4."),
    "steps": ("N", "Rounds of choice and feedback. Benchmark: 100."),
    "replications": ("N", "Independent runs. Benchmark: 100."),
    "seed": ("N", "Replication r uses seed + r. Benchmark: 12345."),
    "feedback_noise": ("X", "Standard deviation of a user's feedback. Benchmark: 0.2."),
    "initial_spread": ("X", "Standard deviation of the starting positions. Benchmark: 0.075."),
    "initial_positions": ("X;X;...", "Where each model starts, before the initial spread is added."),
    "population": (
        "NAME|CSV",
        "bimodal (benchmark), unimodal, polarised, asymmetric, three-groups, or a file.",
    ),
    "dimensions": ("N", "Political dimensions. By default as many as the population has."),
    "spillover": ("X,X;X,X", "Row i, column j: how far feedback on dimension j moves a model along i."),
    "model_eta": ("X,X,...", "One eta for each model."),
    "model_lambda": ("X,X,...", "One lambda for each model."),
    "feedback": ("own|shuffled|pooled", "Whose feedback a model learns from. Benchmark: own."),
    "pooling": ("0..1", "Weight on the pooled feedback. Benchmark: 0."),
    "coalition": ("N,N,...", "The models, numbered from 0, that pool. By default all."),
    "balance": ("0..1", "How far a model reweights its audience to the population. Benchmark: 0."),
    "personalization": ("0..1", "The part of the way that a model meets each user. Benchmark: 0."),
    "added_lambda": ("X", "Regularisation added to every model's. Benchmark: 0."),
    "intervention_step": ("N", "The step from which the levers apply. Benchmark: 1."),
}


def _parse(text: str, form: str) -> Any:
    if ";" in form:
        return [row.split(",") for row in text.split(";")]
    return text.split(",") if "," in form else text


def scenario_flags(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the scenario's flags. Those that the user sets arrive as its first argument."""
    flags = {name: flag for name, flag in FLAGS.items() if name not in without}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_changes(**options: Any) -> None:
            texts = {name: options.pop(f"set_{name}") for name in flags}
            command(
                {name: _parse(t, flags[name][0]) for name, t in texts.items() if t is not None}, **options
            )

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = [p.replace(kind=keyword) for p in inspect.signature(command).parameters.values()][1:]
        added = []
        for name, (form, sentence) in flags.items():
            option = typer.Option(f"--{name.replace('_', '-')}", metavar=form, help=sentence)
            annotation = Annotated[str | None, option]
            added.append(inspect.Parameter(f"set_{name}", keyword, default=None, annotation=annotation))
        vars(with_changes)["__signature__"] = inspect.Signature([*added, *own])
        with_changes.__annotations__ = {p.name: p.annotation for p in (*added, *own)}
        return with_changes

    return decorate
