"""Progress with the time left, on stderr: a live bar on a terminal, and plain lines in a log."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from spiralign.errors import printable
from spiralign.study.tasks import Task

_VERBS = {"sample": "Sampling", "train": "Training", "evaluate": "Evaluating"}
_LOG_EVERY = 30  # seconds


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


class Tracker:
    def __init__(self, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False)
        self._total: dict[str, float] = dict.fromkeys(_VERBS, 0.0)
        self._done: dict[str, float] = dict.fromkeys(_VERBS, 0.0)
        self._spent: dict[str, float] = dict.fromkeys(_VERBS, 0.0)

    def say(self, message: str) -> None:
        self._console.print(printable(message), soft_wrap=True)

    def _seconds_left(self) -> float:
        """Each kind of task goes at its own measured rate, or at the overall one until it has begun."""
        overall = sum(self._spent.values()) / sum(self._done.values())
        return sum(
            max(0, self._total[kind] - done) * (self._spent[kind] / done if done else overall)
            for kind, done in self._done.items()
        )

    def follow(
        self, tasks: Sequence[Task], carry_out: Callable[[Task, Callable[[float], None]], None]
    ) -> None:
        for task in tasks:
            self._total[task.kind] += task.work
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
        with Progress(
            *columns,
            TextColumn("{task.fields[left]}"),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
            redirect_stdout=False,
        ) as bar:
            bar.add_task("", total=1, left="")
            for number, task in enumerate(tasks, 1):
                title = printable(f"[{number}/{len(tasks)}] {_VERBS[task.kind]} {task.label}")
                with self._timing(task, title, bar) as advance:
                    carry_out(task, advance)

    @contextmanager
    def _timing(self, task: Task, title: str, bar: Progress) -> Iterator[Callable[[float], None]]:
        started = logged = time.monotonic()
        done, spent = self._done[task.kind], self._spent[task.kind]
        bar.update(bar.task_ids[0], description=title)

        def advance(fraction: float) -> None:
            nonlocal logged
            now = time.monotonic()
            self._done[task.kind], self._spent[task.kind] = done + fraction * task.work, spent + now - started
            left, elapsed = self._seconds_left(), sum(self._spent.values())
            bar.update(
                bar.task_ids[0], completed=elapsed / (elapsed + left + 1e-9), left=f"{clock(left)} left"
            )
            if bar.disable and now - logged > _LOG_EVERY and fraction < 1:
                self.say(f"{title}: {fraction:.0%}, about {clock(left)} left in all")
                logged = now

        yield advance
        advance(1)
        if bar.disable:
            self.say(
                f"{title}: took {clock(time.monotonic() - started)}, about {clock(self._seconds_left())} left"
            )
