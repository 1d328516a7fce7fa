"""Simulating scenarios. Those that can share their random draws are batched, and take each step together.

Axes are R replications, S scenarios, T recorded steps, G groups, M models, D dimensions and N users.
As in the paper, x is the users' positions and z the models'.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

import numpy as np
import psutil
from numpy.typing import NDArray

from spiralign.core.errors import InputError
from spiralign.market import outcomes
from spiralign.market.learning import Rules, learn, total_feedback
from spiralign.market.population import Mixture, starting_positions
from spiralign.market.scenario import Scenario
lazy from spiralign.market import kernel

MAX_UTILITIES = 1e14  # users * models * dimensions * steps * replications, over all scenarios
OUTCOMES = ("differentiation", "segregation", "feedback_skew", "answer_spread")

# Scenarios that differ only in these fields run in one batch.
_BATCHED_FIELDS = {
    *("alpha", "eta", "lambda_", "rho", "model_eta", "model_lambda", "feedback_noise", "initial_spread"),
    *("pooling", "balance", "personalization", "added_lambda", "majority", "training_noise"),
}
_CHUNK_BYTES = 64 * 2**20
_CHUNK_CHOICES = 8_000_000  # in one step: enough to hide the cost of the Python around the kernel
_MIN_CHOICES = 20_000  # in one step: below this a second thread only waits for the interpreter

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Runs:
    """All replications of a scenario: at step 0 and every later step, or at step 0 and the last."""

    z: NDArray  # [R, T, M, D], the models' positions
    audience: NDArray  # [R, M], shares of the users in the last step
    audience_position: NDArray  # [R, M], their mean on the first dimension, NaN for no users
    outcomes: dict[str, NDArray]  # [R, T] each, NaN where undefined

    def final(self) -> dict[str, NDArray]:
        """Return each replication's results, under the names that the tables use."""
        last = {name: values[:, -1] for name, values in self.outcomes.items()}
        first = self.outcomes["differentiation"][:, 0]
        return {
            "initial_differentiation": first,
            "final_differentiation": last.pop("differentiation"),
            **last,
        }


class _Batch:
    """Scenarios with the same users and random numbers, and the arrays that their replications fill."""

    def __init__(self, scenarios: Sequence[Scenario], every_step: bool) -> None:
        self.scenarios, self.every_step = scenarios, every_step
        self.shared = shared = scenarios[0]
        self.mixture = Mixture.of(shared.population, shared.n_dimensions)
        self.groups = shared.n_groups
        self.training_noise = np.array([scenario.training_noise for scenario in scenarios])[:, None, None]
        self.has_persistence = any(scenario.rho for scenario in scenarios)
        self.rules_before = Rules.of([scenario.before_intervention() for scenario in scenarios])
        self.rules_after = Rules.of(scenarios)

        axes = (shared.replications, len(scenarios), shared.steps + 1 if every_step else 2)
        self.z = np.empty((*axes, shared.models, shared.n_dimensions))
        self.audience, self.audience_position = np.empty((2, *axes[:2], shared.models))
        self.outcomes = {name: np.full(axes, np.nan) for name in OUTCOMES}

    def chunks(self, threads: int) -> Iterator[range]:
        """Split the replications into equal chunks, small enough for memory and enough for the threads."""
        total, choices = self.shared.replications, len(self.scenarios) * self.shared.users
        fit_in_memory = _CHUNK_BYTES // _working_bytes(self.scenarios, self.every_step)
        chunk_size = max(1, min(fit_in_memory, _CHUNK_CHOICES // choices))
        count = math.ceil(total / chunk_size / threads) * threads
        count = min(count, total, max(math.ceil(total / chunk_size), total * choices // _MIN_CHOICES))
        return (range(total * i // count, total * (i + 1) // count) for i in range(count))

    def runs(self, s: int) -> Runs:
        """Return the results of the batch's scenario number `s`."""
        measured = {name: values[:, s] for name, values in self.outcomes.items()}
        distance = measured["differentiation"]
        measured["amplification"] = outcomes.amplification(distance, distance[:, :1])
        return Runs(self.z[:, s], self.audience[:, s], self.audience_position[:, s], measured)

    def _draw(self, replications: range) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray]:
        """Draw the starting positions, the seeds of choices, the users, group sizes and feedback noise."""
        shared, size = self.shared, len(replications)
        space = self.z.shape[-2:]
        starts, keys = np.empty((size, 1, *space)), np.empty(size, np.uint64)
        x, sizes = (
            np.empty((size, space[1], shared.users), np.float32),
            np.empty((size, self.groups), np.int64),
        )
        normals = np.empty((size, shared.steps, 1, self.groups, *space))
        for r, replication in enumerate(replications):
            rng = np.random.default_rng(shared.seed + replication)
            rng.standard_normal(out=starts[r])
            keys[r] = rng.bit_generator.random_raw()
            sizes[r] = self.mixture.draw(rng, x[r]).reshape(self.groups, -1).sum(1)
            rng.standard_normal(out=normals[r])
            if space[1] == 1:
                for group in np.split(x[r, 0], sizes[r].cumsum()[:-1]):
                    group.sort()
        spreads = np.array([scenario.initial_spread for scenario in self.scenarios])[:, None, None]
        return starting_positions(starts, spreads, shared.initial_positions), keys, x, sizes, normals

    def _training_normals(self, replications: range) -> NDArray | None:
        """Draw the models' random moves [R, T, 1, M, D] from streams of their own, if there are any."""
        if not self.training_noise.any():
            return None
        streams = (np.random.default_rng([self.shared.seed + number, 1]) for number in replications)
        return np.array([rng.standard_normal((self.shared.steps, 1, *self.z.shape[-2:])) for rng in streams])

    def advance(self, replications: range, cancelled: Event) -> None:
        """Run `replications` of every scenario from start to finish."""
        shared, rows = self.shared, slice(replications.start, replications.stop)
        z, keys, x, sizes, normals = self._draw(replications)
        bounds = np.pad(sizes.cumsum(1), ((0, 0), (1, 0)))
        shares = (sizes / shared.users)[:, None, :, None, None]
        squares = np.array([np.square(users).sum(dtype=float) / shared.users for users in x])[:, None, None]
        choices = np.full((*z.shape[:2], shared.users if self.has_persistence else 0), -1, np.int16)
        cards = _cards(x, bounds) if self.rules_after.shuffled else x
        moves = self._training_normals(replications)
        scratch = kernel.scratch_for(shared.models, shared.n_dimensions)
        self.z[rows, :, 0], recorded = z, []

        for step in range(1, shared.steps + 1):
            if cancelled.is_set():
                return
            rules = self.rules_after if step >= shared.intervention_step else self.rules_before
            sums = np.zeros((*z.shape[:2], self.groups, *z.shape[2:]))
            counts = np.zeros((*sums.shape[:-1], 1))
            kernel.choose(x, bounds, keys, step, z, rules.alpha, rules.rho, choices, counts, sums, scratch)
            heard_counts, heard_sums = counts, sums
            if rules.shuffled:
                heard_counts, heard_sums = _dealt(cards, keys, step, counts)
            totals = total_feedback(heard_counts, heard_sums, rules.noise, normals[:, step - 1])
            if self.every_step or step == shared.steps:
                recorded.append((z, counts, sums, totals, rules.personalization[None]))
            z = learn(z, heard_counts, totals, shares, rules)
            if moves is not None:
                z = (z + self.training_noise * moves[:, step - 1]).clip(-1, 1)

        # Measuring all steps at once keeps the interpreter, which threads must share, out of the loop.
        answered, *tallies, personalization = (np.stack(part, 2) for part in zip(*recorded, strict=True))
        counts, sums, totals = (part.sum(3) for part in tallies)
        self.z[rows, :, 1:-1], self.z[rows, :, -1] = answered[:, :, 1:], z
        last = counts[:, :, -1, :, 0]
        self.audience[rows] = last / shared.users
        self.audience_position[rows] = sums[:, :, -1, :, 0] / np.where(last > 0, last, np.nan)
        self.outcomes["differentiation"][rows] = outcomes.differentiation(self.z[rows])
        self.outcomes["segregation"][rows, :, 1:] = outcomes.spread_across_audiences(counts, sums)
        self.outcomes["feedback_skew"][rows, :, 1:] = outcomes.spread_across_audiences(counts, totals)
        spread = outcomes.answer_spread(answered, counts, sums, squares, personalization)
        self.outcomes["answer_spread"][rows, :, 1:] = spread


def _cards(x: NDArray, bounds: NDArray) -> NDArray:
    """Return what shuffling deals out: the users' positions [R, D, N].

    With several groups, each group has rows of its own, a 1 and the position, which are 0 for other users.
    """
    if bounds.shape[1] == 2:
        return x.copy()
    users = np.arange(x.shape[2])
    is_member = (bounds[:, :-1, None] <= users) & (users < bounds[:, 1:, None])
    rows = np.concatenate([np.ones_like(x[:, :1]), x], axis=1)
    return (is_member[:, :, None] * rows[:, None]).reshape(len(x), -1, len(users))


def _dealt(cards: NDArray, keys: NDArray, step: int, counts: NDArray) -> tuple[NDArray, NDArray]:
    """Return the counts and total positions, by group, of random audiences as large as the real ones."""
    *runs, groups, models, _ = counts.shape
    sums = np.empty((*runs, 1, models, cards.shape[1]))
    kernel.deal(cards, keys, step, counts.sum(2, keepdims=True), sums)
    if groups == 1:
        return counts, sums
    by_group = sums.reshape(*runs, models, groups, -1).swapaxes(2, 3)
    return by_group[..., :1], by_group[..., 1:]


def _working_bytes(scenarios: Sequence[Scenario], every_step: bool) -> int:
    """Return an upper estimate of the memory that one replication of a batch needs while it runs."""
    shared = scenarios[0]
    groups = shared.n_groups
    remembered = len(scenarios) if any(scenario.rho for scenario in scenarios) else 0
    cells = groups * shared.models * shared.n_dimensions
    dealt = groups * (shared.n_dimensions + 2) if groups > 1 and shared.feedback == "shuffled" else 0
    per_user = 4 * (2 * shared.n_dimensions + remembered + dealt)
    per_scenario = 128 * cells * (shared.steps if every_step else 1) + 2**14
    return (
        per_user * shared.users
        + (16 * cells + 1024 * every_step) * shared.steps
        + len(scenarios) * per_scenario
    )


def _threads_that_fit(batches: Sequence[Sequence[Scenario]], every_step: bool, threads: int) -> int:
    """Return as many of `threads` as memory allows. Refuse a job that is too long or too large for one."""
    utilities = results = 0
    for batch in batches:
        first = batch[0]
        runs, cells = len(batch) * first.replications, first.models * first.n_dimensions
        utilities += runs * cells * first.users * first.steps
        results += runs * (first.steps + 1 if every_step else 2) * 8 * (3 * cells + 10)
    advice = "Use fewer users, steps, replications or scenarios."
    if utilities > MAX_UTILITIES:
        raise InputError(
            f"This job has {utilities:.1e} utilities to compute; the limit is {MAX_UTILITIES:.0e}. {advice}"
        )
    working = max(_CHUNK_BYTES, *(_working_bytes(batch, every_step) for batch in batches))
    free = psutil.virtual_memory().available
    if results + working > free:
        needed = (results + working) / 2**30
        raise InputError(
            f"This job needs {needed:,.1f} GiB of memory and {free / 2**30:.1f} GiB is free. {advice}"
        )
    return min(threads, (free - results) // working)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_scenarios(
    scenarios: Sequence[Scenario],
    *,
    every_step: bool,
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Runs]:
    """Simulate `scenarios`, and return the replications of each.

    Without `every_step`, only the first and last step are kept. A result depends on neither `threads` nor the
    other scenarios.
    """
    if threads is not None and not 1 <= threads <= 1024:
        raise InputError(f"threads must be from 1 to 1024, not {threads}.")
    batch_indices = defaultdict(list)
    for index, scenario in enumerate(scenarios):
        shared = tuple(value for name, value in scenario if name not in _BATCHED_FIELDS)
        batch_indices[shared, scenario.balance > 0, scenario.majority > 1].append(index)
    batch_scenarios = [[scenarios[index] for index in indices] for indices in batch_indices.values()]
    threads = _threads_that_fit(batch_scenarios, every_step, threads or available_cores())

    batches, cancelled = [_Batch(batch, every_step) for batch in batch_scenarios], Event()
    with ThreadPoolExecutor(threads) as pool:
        try:
            jobs = [
                pool.submit(batch.advance, chunk, cancelled)
                for batch in batches
                for chunk in batch.chunks(threads)
            ]
            for done, job in enumerate(jobs, 1):
                job.result()
                if progress:
                    progress(done / len(jobs))
        finally:  # on Ctrl-C, threads stop at their next step
            cancelled.set()
            pool.shutdown(cancel_futures=True)
    runs = {
        index: batch.runs(s)
        for batch, indices in zip(batches, batch_indices.values(), strict=True)
        for s, index in enumerate(indices)
    }
    return [runs[index] for index in range(len(scenarios))]
