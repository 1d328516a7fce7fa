"""The commands for studies: run, studies and report."""

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spiralign.cli.output import Json, print_json, print_table
from spiralign.errors import InputError, printable

if TYPE_CHECKING:
    from spiralign.study.results import Run

app = typer.Typer()


def _changes(settings: list[str]) -> dict[str, Any]:
    from spiralign.study.sources import parse_yaml

    changes = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not (key and equals):
            raise InputError(f"--set {setting}: write key=value, such as training.epochs=1.")
        changes[key.strip()] = parse_yaml(value, f"--set {key}")
    return changes


def _print_paragraphs(paragraphs: list[str]) -> None:
    for paragraph in paragraphs:
        print(textwrap.fill(printable(paragraph), 100), end="\n\n")


def _print_run(result: "Run") -> None:
    from spiralign.report.findings import short_table

    print()
    _print_paragraphs(result.findings + result.notes)
    if "summary" in result.tables:
        table = short_table(result.tables)
        print_table(list(table.columns), table.itertuples(index=False))
        print()
    print(f"Report: {result.report}")


@app.command()
def run(
    study: Annotated[str, typer.Argument(help="A bundled study's name, or a YAML file.")],
    out: Annotated[Path | None, typer.Option(help="The run folder. By default runs/NAME.")] = None,
    model: Annotated[str | None, typer.Option(help="A Hugging Face name or a local folder.")] = None,
    survey: Annotated[str | None, typer.Option(help="practice, pew-atp or a survey table.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the tasks, and write nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Run a study, from its survey to its report."""
    from spiralign.study import runner
    from spiralign.study.results import Plan

    try:
        result = runner.run(
            study, out, model=model, survey=survey, changes=_changes(settings or []), dry_run=dry_run
        )
    except KeyboardInterrupt:
        print("Stopped. Finished tasks are kept: run the same command to go on.", file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        print_json(result.summary())
    elif isinstance(result, Plan):
        _print_paragraphs(result.notes)
        print_table(list(result.tasks.columns), result.tasks.itertuples(index=False))
        print(f"\nWould write to {result.folder}")
    else:
        _print_run(result)


@app.command()
def studies(
    name: Annotated[str | None, typer.Argument(help="Print this study's YAML.")] = None, as_json: Json = False
) -> None:
    """List the bundled studies, or print one to start from."""
    from spiralign.study import sources

    if name is not None:
        text = sources.bundled_study(name)
        print_json(sources.parse_yaml(text, name)) if as_json else print(text, end="")
        return
    described = [
        (key, sources.parse_yaml(text, key)["description"]) for key, text in sources.studies().items()
    ]
    if as_json:
        print_json({"studies": [{"name": key, "description": text} for key, text in described]})
    else:
        print_table(["study", "what it does"], described)


@app.command()
def report(folder: Annotated[Path, typer.Argument(help="A run folder.")], as_json: Json = False) -> None:
    """Redraw a run's figures and report from its tables."""
    from spiralign.study.results import open_run

    result = open_run(folder)
    result.redraw()
    print_json(result.summary()) if as_json else _print_run(result)
