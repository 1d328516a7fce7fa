"""Time every command, through the command line and the API, on a small input and on one ten times as large.

    python -m benchmarks.commands [NAME ...] [--skip NAME ...] [--no-model] [--sizes N ...] [--seed N]

The command is timed from the start of its process to the end. The API is timed in another new process,
from the call to its return. Inputs are invented, and a new seed gives other markets and participants.
"""

import argparse
import compileall
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

import spiralign
from benchmarks.command_inputs import Inputs
from benchmarks.command_rows import Row, rows_with_model, rows_without_model
from benchmarks.importing import measure
from tests.auditing.server import serving

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMAND = "from spiralign.cli import main; main()"
API = """
import time, spiralign
spiralign.{function}
start = time.perf_counter()
spiralign.{call}
print(time.perf_counter() - start)
"""
# A server runs until it is stopped, so it is timed up to its first page.
SERVERS = ("explore", "choice serve")
STOP_AT_FIRST_PAGE = """
import urllib.request
from spiralign.web.background import BackgroundServer
def first_page(server):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server.url).read()
    BackgroundServer.wait = lambda _: None
BackgroundServer.wait = first_page
"""
ATTENTION = """
import numpy as np, torch
from spiralign.lm.attention import Blocks, cpu_attention
blocks = Blocks(np.arange(32), np.full(32, 32), 32, [], torch.bfloat16, torch.as_tensor)
part = torch.ones(32, 1, 16, dtype=torch.bfloat16, requires_grad=True)
cpu_attention(part, part, part, blocks.query_table, blocks.key_table, None, 1.0).sum().backward()
"""


def _rows(inputs: Inputs, way: str, url: str) -> dict[str, Row]:
    out = str(inputs.folder / "out" / way)
    return rows_without_model(inputs, out, url) | rows_with_model(inputs, out)


def _timed(name: str, inputs: Inputs, url: str) -> tuple[str, str, str]:
    """Return the seconds of a row's command and of its call, and the command's peak memory in GiB."""
    command, call = _rows(inputs, "command", url)[name].command, _rows(inputs, "api", url)[name].call
    inputs.make_for(command)
    setup = STOP_AT_FIRST_PAGE if name in SERVERS else ""
    exits = (0, 1, 3) if name.startswith("gate") else (0,)
    seconds, peak, _ = measure(setup + COMMAND, *shlex.split(command), exits=exits)
    if not call:
        return f"{seconds:.2f}", "", f"{peak:.2f}"
    # Naming the function imports its module before the clock starts.
    *_, printed = measure(setup + API.format(function=call.partition("(")[0], call=call))
    return f"{seconds:.2f}", f"{float(printed):.2f}", f"{peak:.2f}"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these rows")
    parser.add_argument("--skip", nargs="*", default=[], metavar="NAME", help="all rows but these")
    parser.add_argument("--no-model", action="store_true", help="skip the rows that need a language model")
    parser.add_argument("--model", default=SMOL, help="a Hugging Face name or a local folder")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10], metavar="N", help="of the inputs")
    parser.add_argument("--seed", type=int, default=7)
    given = parser.parse_args()
    example = Inputs(Path(), 1, given.seed, given.model)
    known, with_model = _rows(example, "", ""), rows_with_model(example, "")
    if unknown := {*given.names, *given.skip} - known.keys():
        parser.error(f"There is no row '{min(unknown)}'. The rows are: {'; '.join(known)}.")
    skipped = {*given.skip, *(with_model if given.no_model else ())}
    given.names = [name for name in given.names or known if name not in skipped]
    given.needs_model = not with_model.keys().isdisjoint(given.names)
    return given


def _warm_up(model: str | None) -> None:
    """Do what happens only once: compile the source as pip does, compile the kernels, and download."""
    compileall.compile_dir(Path(spiralign.__file__).parent, quiet=1)
    measure(COMMAND, "simulate", "--feedback", "shuffled")
    if model:
        measure(f"from spiralign.lm.checkpoint import *; find_checkpoint({model!r}).fetch_weights()")
        measure(ATTENTION)


def main() -> None:
    given = _arguments()
    _warm_up(given.model if given.needs_model else None)
    columns = ["command", *(f"{way}size {size}" for way in ("", "API, ") for size in given.sizes), "GiB"]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    with TemporaryDirectory() as scratch, serving() as server:
        sizes = [Inputs(Path(scratch, str(size)), size, given.seed, given.model) for size in given.sizes]
        for name in given.names:
            commands, calls, peaks = zip(*(_timed(name, inputs, server.url) for inputs in sizes), strict=True)
            print(f"| `{name}` | {' | '.join(commands + calls)} | {', '.join(peaks)} |", flush=True)


if __name__ == "__main__":
    main()
