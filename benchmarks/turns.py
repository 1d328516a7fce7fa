"""Contenders that each run in a process of their own, and take turns on the processor.

No contender inherits another's memory, settings or compiled kernels. The speed of a shared or throttled
processor drifts from minute to minute, and with turns every contender meets the same drift.
"""

import os
import tempfile
from contextlib import ExitStack
from multiprocessing import get_context, set_forkserver_preload
from time import perf_counter

import torch

_parent = None  # in a contender's process, its connection to the process that gives out the turns
_seconds_waited = 0.0


def clock():
    """Return the time once the device has done all that it was given, without the waits for a turn."""
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return perf_counter() - _seconds_waited


def end_turn():
    """Wait until every other contender has had a turn."""
    global _seconds_waited
    if _parent:
        started = perf_counter()
        _parent.send([])
        _parent.recv()
        _seconds_waited += perf_counter() - started


def _contend(parent, has_rivals, job, *arguments):
    global _parent
    _parent = parent if has_rivals else None
    parent.recv()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        result = job(*arguments)
    parent.send([result])


def in_turns(calls):
    """Return the result of each of `calls`, which maps a name to a function followed by its arguments."""
    processes = get_context("spawn" if torch.accelerator.is_available() else "forkserver")  # CUDA cannot fork
    set_forkserver_preload(["benchmarks.rates"])
    running, results = {}, {}
    with ExitStack() as at_the_end:
        for name, call in calls.items():
            connection, its_end = processes.Pipe()
            process = processes.Process(target=_contend, args=(its_end, len(calls) > 1, *call))
            process.start()
            its_end.close()
            at_the_end.callback(process.kill)
            running[name] = process, connection
        while running:
            for name, (process, connection) in list(running.items()):
                connection.send("your turn")
                if finished := connection.recv():
                    results[name] = finished[0]
                    process.join()
                    del running[name]
    return {name: results[name] for name in calls}


def alone(job, *arguments):
    return in_turns({"": (job, *arguments)})[""]
