"""The commands for surveys."""

from collections import Counter
from typing import Annotated

import typer

from spiralign.cli.output import Json, print_json, print_table
from spiralign.errors import printable

app = typer.Typer(help="Check and preview surveys.", no_args_is_help=True)


@app.command()
def show(
    survey: Annotated[str, typer.Argument(help="practice, pew-atp or a survey table.")],
    top: Annotated[int, typer.Option(min=0, help="How many of the largest gaps to preview.")] = 5,
    as_json: Json = False,
) -> None:
    """Check a survey, and preview the questions on which its groups differ most."""
    from spiralign.survey.sources import load_survey

    loaded = load_survey(survey)
    if as_json:
        print_json(loaded.summary())
        return
    splits = Counter(question.split for question in loaded.questions)
    lines = [
        f"{loaded.name}: {len(loaded.questions):,} questions; groups {', '.join(loaded.groups)}",
        f"Split: {splits['train']:,} train, {splits['validation']:,} validation, {splits['test']:,} test",
    ]
    for reason, count in Counter(item.reason for item in loaded.skipped).items():
        example = next(item.id for item in loaded.skipped if item.reason == reason)
        lines.append(f"Skipped {count}, such as {example}: {reason}")
    print(printable("\n".join([*lines, *filter(None, [loaded.notice])])))
    for question in sorted(loaded.questions, key=lambda q: (-q.gap, q.id))[:top]:
        print(printable(f"\n{question.id} (gap {question.gap:.2f}, {question.split}): {question.text}"))
        columns = [[f"{share:.1%}" for share in shares] for shares in question.shares.values()]
        print_table(["option", *question.shares], zip(question.options, *columns, strict=True))
