"""The table of timings keeps up with the command line, and timed trainers take turns."""

import shlex
from pathlib import Path

import typer

from benchmarks.command_inputs import Inputs
from benchmarks.command_rows import rows_with_model, rows_without_model
from benchmarks.turns import in_turns
from spiralign.cli import app


def test_every_command_has_a_row_to_be_timed():
    inputs = Inputs(Path("inputs"), size=1, seed=0, model="model")
    rows = rows_without_model(inputs, "out", "url") | rows_with_model(inputs, "out")
    timed = {tuple(shlex.split(row.command)[:words]) for row in rows.values() for words in (1, 2)}
    commands = set()
    for name, command in typer.main.get_group(app).commands.items():
        commands |= {(name, part) for part in getattr(command, "commands", ())} or {(name,)}
    assert ("choice", "fit") in commands
    assert commands - timed == set()


def test_contenders_take_turns_until_each_has_finished(tmp_path):
    log = tmp_path / "log"
    script = """
from benchmarks.turns import end_turn
for _ in range(steps):
    with open(log, "a") as file:
        file.write(name)
    end_turn()
"""
    calls = {
        name: (exec, script, {"log": log, "name": name, "steps": steps})
        for name, steps in [("a", 4), ("b", 2)]
    }
    assert in_turns(calls | {"sum": (sum, [1, 2])}) == {"a": None, "b": None, "sum": 3}
    assert log.read_text() == "ababaa"
