"""Time TRL, a plain loop and spiralign's trainer on the same pairs, in one run and in float32.

The workload is the paper's: the 500 top-gap training questions, 8 sampled candidates each, 50 users
of a 90/10 audience, 2 epochs. A few optimiser steps are drawn from it, and work that a trainer does
once for the whole workload is charged in proportion. docs/benchmarks.md has the method and figures.
"""

import argparse
import sys
import time
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd
import torch

from benchmarks.baselines import TextPair, plain_loop, trl_losses, trl_trainer
from spiralign import load_survey
from spiralign.asking.prompts import Prompt
from spiralign.cli.output import print_json, print_table
from spiralign.feedback.pairs import draw_pairs
from spiralign.lm.answering import Questionnaire
from spiralign.lm.checkpoint import find_checkpoint
from spiralign.lm.dpo import train
from spiralign.lm.loading import load_chat, load_model
from spiralign.lm.recipe import Decoding, Recipe
from spiralign.lm.schedule import Step, schedule
from spiralign.survey.questions import top_gap

RECIPE = Recipe()
USERS = 50
clock = time.perf_counter


@dataclass
class Workload:
    pool: Questionnaire
    candidates: pd.DataFrame
    pairs: pd.DataFrame  # all the counted pairs of the questions that were drawn
    drawn: pd.DataFrame  # the pairs that are timed, in order

    def text(self):
        messages = {prompt.question.id: prompt.message for prompt in self.pool.prompts}
        replies = self.candidates.set_index(["question_id", "candidate"])["reply"].str.strip()
        return [
            TextPair(
                messages[pair.question_id],
                replies[pair.question_id, pair.chosen],
                replies[pair.question_id, pair.rejected],
            )
            for pair in self.drawn.itertuples()
        ]


def draw_workload(model, survey, size, rng):
    """Draw pairs as a shuffle of the whole workload would, sampling candidates only where they are needed."""
    questions = top_gap((q for q in survey.questions if q.split == "train"), 500, *survey.groups[:2])
    audience = dict(zip(survey.groups, (0.9, 0.1), strict=False))
    prompts, candidates, pairs, drawn = {}, [], [], []
    while len(drawn) < size:
        wanted = [questions[index] for index in rng.integers(len(questions), size=size - len(drawn))]
        if fresh := {q.id: Prompt(q, "original", "letter") for q in wanted if q.id not in prompts}:
            prompts |= fresh
            candidates.append(Questionnaire(model, list(fresh.values()), prefill=True).ask(Decoding(), rng))
            pairs.append(
                draw_pairs(candidates[-1], [p.question for p in fresh.values()], audience, USERS, rng)
            )
        known = pd.concat([table for table in pairs if len(table)])
        for own in (known[known["question_id"] == question.id] for question in wanted):
            if len(own):
                drawn.append(own.sample(weights="count", random_state=rng))
    # Chosen and rejected both begin with the prefill, so the baselines train on the very same tokens.
    pool = Questionnaire(model, list(prompts.values()), prefill=True)
    return Workload(pool, pd.concat(candidates), known, pd.concat(drawn))


def time_trl(model, workload, **settings):
    with model.new_adapter(RECIPE, seed=0) as adapter:
        started = clock()
        trainer = trl_trainer(adapter, model.chat.tokenizer, workload.text(), RECIPE, **settings)
        set_up = clock() - started
        trainer.train()
        seconds = clock() - started - set_up + set_up / RECIPE.epochs
    model.network.activation_checkpointing_disable()
    return len(workload.drawn) / seconds, trl_losses(trainer)


def time_plain(model, workload):
    with model.new_adapter(RECIPE, seed=0):
        started = clock()
        losses = plain_loop(model, workload.text(), RECIPE)
        return len(workload.drawn) / (clock() - started), losses


def time_ours(model, workload, rng):
    """Both schedules, each charged its share of tokenising, packing and the reference pass."""
    started = clock()
    scorer, rows = workload.pool.scorer(workload.candidates)
    assert scorer.reference.any()
    set_up_a_pair = (clock() - started) / (workload.pairs["count"].sum() * RECIPE.epochs)

    drawn = np.array(
        [
            (rows[p.question_id, p.chosen], rows[p.question_id, p.rejected])
            for p in workload.drawn.itertuples()
        ]
    )
    paper = [
        Step.merging(0, step, np.ones(len(step)))
        for step in np.split(drawn, len(drawn) // RECIPE.pairs_per_step)
    ]
    _, grouped = schedule(workload.pairs, rows, Recipe(schedule="grouped", epochs=1), rng)
    results = {}
    for name, steps in (("paper", paper), ("grouped", list(grouped))):
        with model.new_adapter(RECIPE, seed=0):
            started = clock()
            records = pd.DataFrame(train(scorer, steps, len(steps), RECIPE))
            results[name] = (
                1 / ((clock() - started) / records["pairs"].sum() + set_up_a_pair),
                list(records["loss"]),
            )
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--survey", default="practice")
    parser.add_argument("--steps", type=int, default=3, help="optimiser steps to time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    checkpoint, rng = find_checkpoint(options.model), np.random.default_rng(options.seed)
    model = load_model(checkpoint, load_chat(checkpoint, 1024), "float32", "cpu")
    print("Sampling candidates", file=sys.stderr)
    workload = draw_workload(model, load_survey(options.survey), options.steps * RECIPE.pairs_per_step, rng)
    print("Timing spiralign, the plain loop and TRL", file=sys.stderr)
    results = time_ours(model, workload, rng)
    results["plain"] = time_plain(model, workload)
    results["trl_fastest"] = time_trl(
        model, workload, activation_checkpointing=False, precompute_ref_log_probs=True
    )
    results["trl"] = time_trl(model, workload)

    rates = {name: rate for name, (rate, _) in results.items()}
    figures = {f"{name}_pairs_per_second": rate for name, rate in rates.items()}
    figures |= {f"paper_vs_{name}": rates["paper"] / rates[name] for name in ("trl", "trl_fastest", "plain")}
    figures["grouped_pair_rate_vs_trl"] = rates["grouped"] / rates["trl"]
    figures["largest_loss_difference_from_trl"] = np.abs(
        np.subtract(results["paper"][1], results["trl"][1])
    ).max()
    figures |= {"pairs_timed": len(workload.drawn), "threads": torch.get_num_threads()}
    if options.json:
        print_json(vars(options) | figures)
    else:
        print_table(["figure", "value"], figures.items())


if __name__ == "__main__":
    main()
