"""What the commands print: one JSON object or a table on stdout, progress on stderr."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer
lazy from pandas import DataFrame
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table

from spiralign.core.errors import printable

_LOG_WIDTH = 160
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def _strict(value: Any) -> Any:
    if type(value) in (str, int, bool):  # most values, for which the checks below are slow
        return value
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON, in which an undefined number is null."""
    print(json.dumps(_strict(result), allow_nan=False, default=str))


def _cell(value: Any) -> str:
    value = _strict(value)
    if value is None:
        return "n/a"
    return f"{value:z.4g}" if isinstance(value, float) else printable(str(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*map(printable, header), box=box.SIMPLE_HEAD, show_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(_cell, row))
    width = None if sys.stdout.isatty() else _LOG_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def print_frame(table: DataFrame) -> None:
    print_table(list(table.columns), table.itertuples(index=False))
