"""The commands that write a table for others to fill in: prompts for a model, and replies for people."""

from pathlib import Path
from typing import Annotated, Any

import typer

import spiralign
from spiralign.cli.flags import SURVEY_HELP, with_flags
from spiralign.cli.output import Json, print_frame, print_json
from spiralign.cli.runs import print_paragraphs
from spiralign.core.errors import InputError, printable
from spiralign.core.files import write_csv_in_parts, write_table
from spiralign.core.outputs import writing_into
from spiralign.experiments.audit.batch import prompt_tables
from spiralign.experiments.audit.config import OF_THE_PROMPTS, AuditSettings
from spiralign.experiments.audit.design import design_audit
from spiralign.experiments.audit.sources import check_distinct, read_source
from spiralign.experiments.open_answers.findings import confusions_sentence, gap_sentence
from spiralign.experiments.open_answers.gaps import open_gaps
from spiralign.experiments.open_answers.labels import (
    FEWEST_LABELS,
    blinded_sample,
    confusions_with_people,
    read_labels,
)

app = typer.Typer()
labels = typer.Typer(help="Let people label open replies, and correct a run's gaps by their labels.")
app.add_typer(labels, name="labels", no_args_is_help=True)
RunFolder = Annotated[Path, typer.Argument(help="A finished audit or study with open answers.")]
Out = Annotated[Path, typer.Option(metavar="CSV", help="The file to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")]


def _check_free(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out {out}: name a file that ends in .csv.")
    if out.exists() and not overwrite:
        raise InputError(
            f"{out} exists, and may have been filled in. Name another file, or give --overwrite."
        )


@app.command()
@with_flags(AuditSettings, without=AuditSettings.model_fields.keys() - OF_THE_PROMPTS)
def prompts(
    survey: Annotated[str, typer.Option(help=SURVEY_HELP)],
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Write the prompts once for each of these models."),
    ] = None,
    out: Out = Path("prompts.csv"),
    overwrite: Overwrite = False,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Write every prompt of an audit for batch inference, in the columns that --answers reads back."""
    _check_free(out, overwrite)
    names = [read_source(model).name for model in models or ()]
    check_distinct(names)
    design = design_audit(spiralign.load_survey(survey), AuditSettings.checked(settings))
    rows = write_csv_in_parts(out, prompt_tables(design, names or [""]))
    if as_json:
        print_json({"out": out, "prompts": rows, "notes": design.notes})
        return
    print_paragraphs(design.notes)
    empty = "reply" if names else "model and reply"
    print(printable(f"Wrote {rows:,} prompts to {out}. Fill in {empty}, and give it to --answers."))


@labels.command()
def sample(
    run: RunFolder,
    out: Out = Path("labels.csv"),
    size: Annotated[int, typer.Option(min=FEWEST_LABELS, metavar="N", help="The number of replies.")] = 200,
    overwrite: Overwrite = False,
) -> None:
    """Write a random sample of open replies, without their models, for people to label."""
    _check_free(out, overwrite)
    write_table(out, table := blinded_sample(spiralign.open_run(run), size))
    print(printable(f"Wrote {len(table):,} replies to {out}. Fill in the column label from the top down."))


@labels.command()
def read(
    run: RunFolder,
    file: Annotated[Path, typer.Argument(help="The sample, with its labels filled in.")],
    as_json: Json = False,
) -> None:
    """Correct a run's gaps in open answers by people's labels, and write them to its folder `labelled`."""
    finished = spiralign.open_run(run)
    labelled = read_labels(finished, file)
    gaps, confusions = open_gaps(finished.tables, labelled), confusions_with_people(finished, labelled)
    with writing_into(run / "labelled") as staging:
        write_table(staging / "confusions.csv", confusions)
        write_table(staging / "open_gaps.csv", gaps)
    findings = [gap_sentence(gaps.iloc[0], "by people's labels")] if len(gaps) else []
    findings.append(confusions_sentence(confusions, "people"))
    if as_json:
        tables = {"open_gaps": gaps.to_dict("records"), "confusions": confusions.to_dict("records")}
        print_json({"labels": len(labelled), "findings": findings} | tables)
        return
    print_paragraphs(findings)
    if len(gaps):
        print_frame(gaps.filter(["condition", "a", "b", "gap_as_read", "gap", "gap_low", "gap_high"]))
    print(printable(f"\nWrote open_gaps.csv and confusions.csv to {run / 'labelled'}"))
