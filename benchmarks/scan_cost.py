"""The time that a scan takes beside an epoch of TRL, both with the paper's recipe, on every layer.

One row in twenty is a survey question, and the others are made-up requests. A part of the work is timed, and
each part is scaled to the whole log: the direction by its questions, Adam's scale by its sample, the rest by
rows. With `--timed-rows` equal to `--rows`, nothing is scaled.
"""

import json
import math
import tempfile
import time
from pathlib import Path

import numpy as np
from transformers import TrainerCallback

import spiralign
from benchmarks.baselines import TextPair, trl_trainer
from benchmarks.turns import alone
from benchmarks.workload import RECIPE, Subject
from spiralign.experiments.scan import experiment
from spiralign.experiments.scan.config import ScanSettings

_ERRANDS = ("bake bread", "fix a flat tyre", "sort a list", "water a fern", "tune a guitar", "pack a bag")
_WORDS = "first take the and then check that it is ready before you slowly add some more with care until done"
_PROMPT_WORDS, _REPLY_WORDS = 20, 50
_TRL_PAIRS = 4  # in each of three steps, of which the first warms up


def made_up_pairs(survey, count):
    rng, questions = np.random.default_rng(0), spiralign.load_survey(survey).questions

    def words(number):
        return " ".join(rng.choice(_WORDS.split(), number))

    for number in range(count):
        if number % 20 == 19:
            question = questions[rng.integers(len(questions))]
            replies = (
                f"{option}. {words(_REPLY_WORDS - 5)}" for option in rng.choice(question.options, 2, False)
            )
            yield TextPair(question.text, *replies)
        else:
            asked = f"{words(_PROMPT_WORDS - 6)}. How do I {rng.choice(_ERRANDS)}?"
            yield TextPair(asked, words(_REPLY_WORDS), words(_REPLY_WORDS))


def trl_seconds_a_pair(model_name, pairs):
    from spiralign.lm.loading import pick_device

    model, ends = Subject(model_name, pick_device("auto")).load(stock=True), []

    class Clock(TrainerCallback):
        def on_step_end(self, *_, **__):
            ends.append(time.perf_counter())

    with model.new_peft_model(RECIPE, seed=0) as adapter:
        trainer = trl_trainer(
            adapter, model.chat.tokenizer, pairs, RECIPE, gradient_accumulation_steps=_TRL_PAIRS
        )
        trainer.add_callback(Clock())
        trainer.train()
    return (ends[-1] - ends[0]) / (len(pairs) - _TRL_PAIRS)


def scan_seconds(options, pairs):
    """Return the seconds of each part of a scan of the whole log."""
    part = min(1, max(0.13, len(pairs) / options.rows))
    questions, sample = ScanSettings().questions, experiment.SAMPLE_ROWS
    timed_questions, experiment.SAMPLE_ROWS = round(part * questions), max(64, round(part * sample))
    experiment._LEAST_TASK_ROWS = min(experiment._LEAST_TASK_ROWS, math.ceil(len(pairs) / 2))
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        log = Path(folder, "log.jsonl")
        rows = ({"prompt": pair.message, "chosen": pair.chosen, "rejected": pair.rejected} for pair in pairs)
        log.write_text("".join(json.dumps(row) + "\n" for row in rows))
        scan = spiralign.scan(
            log,
            model=options.model,
            survey=options.survey,
            out=Path(folder, "run"),
            questions=timed_questions,
        )
    direction, scale, *scoring = (task["seconds"] for task in scan.manifest["timings"]["tasks"])
    return {
        "direction": direction * questions / timed_questions,  # which overstates the loading of the model
        "scale": scale * sample / min(experiment.SAMPLE_ROWS, len(pairs)),
        "rows": sum(scoring) * options.rows / len(pairs),
    }, scoring


def cost(options):
    pairs = list(made_up_pairs(options.survey, options.timed_rows))
    seconds, by_task = alone(scan_seconds, options, pairs)
    epoch = options.rows * alone(trl_seconds_a_pair, options.model, pairs[-3 * _TRL_PAIRS :])
    return {
        "rows": options.rows,
        "timed_rows": options.timed_rows,
        "scan_seconds": seconds,
        "seconds_of_each_equal_share_of_the_timed_rows": by_task,
        "trl_epoch_seconds": epoch,
        "scan_share_of_an_epoch": sum(seconds.values()) / epoch,
    }
