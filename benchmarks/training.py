"""Time spiralign beside TRL, a plain loop and `generate`, on the same model, pairs and cores in one run.

The workload is the paper's: the 500 top-gap training questions, 8 sampled candidates each, 50 users
of a 90/10 audience, 2 epochs. A few optimiser steps are drawn from it, and work that a trainer does
once for the whole workload is charged in proportion. docs/benchmarks.md has the method and figures.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import torch
import yaml

from benchmarks import generating, rates
from benchmarks.same_loss import same_loss
from benchmarks.turns import alone, in_turns
from benchmarks.whole_study import whole_study
from benchmarks.workload import OWN_TOKENIZER, Subject, draw_workload
from spiralign.cli.output import print_json, print_table
from spiralign.lm.loading import pick_device, pick_precision

PARTS = ("float32", "plain", "fastest", "together", "loss", "generate", "study")
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SLOW_STEPS = 4  # the most that a baseline takes a pair at a time, where a GPU would need minutes for all


def timed(name, job, *arguments):
    print(f"Timing {name}", file=sys.stderr)
    return alone(job, *arguments)


def time_trainers(subject, workload, baselines, options):
    """Return our rates, as `paper` for one adapter and `together` for a study's, and the baselines'."""
    counts = {"paper": 1} | ({} if "together" in options.skip else {"together": options.adapters})
    calls = {name: (rates.ours, subject, workload, count) for name, count in counts.items()} | baselines
    # On a GPU we size our passes to the free memory, which other contenders would take.
    takes_turns = subject.device == "cpu" and not options.no_turns
    results = {}
    for group in [calls] if takes_turns else [{name: call} for name, call in calls.items()]:
        print(f"Timing {', '.join(group)} in {subject.precision}", file=sys.stderr)
        results |= in_turns(group)
        for name in group:
            print(f"  {name}: {results[name]['pairs_per_second']:.3g} pairs a second", file=sys.stderr)
    return {name: results[name] for name in counts}, {name: results[name] for name in baselines}


def named(name, result):
    return {f"{name}_{key}": value for key, value in result.items() if key != "losses"}


def ratio(ours, theirs, rate="pairs_per_second"):
    return ours[rate] / theirs[rate]


def in_float32(subject, workload, options):
    """Compare with TRL as the paper sets it, and with the plain loop."""
    calls = {"trl": (rates.trl, subject, workload)}
    if "plain" not in options.skip:
        calls["plain"] = rates.plain, subject, workload
    ours, baselines = time_trainers(subject, workload, calls, options)
    trl = baselines["trl"]
    figures = named("trl", trl)
    for name, result in ours.items():
        figures |= named(name, result) | {f"{name}_vs_trl": ratio(result, trl)}
    differences = np.subtract(ours["paper"]["losses"], trl["losses"])
    figures["largest_loss_difference_from_trl"] = np.abs(differences).max()
    if plain := baselines.get("plain"):
        figures |= named("plain", plain) | {"paper_vs_plain": ratio(ours["paper"], plain)}
    if "loss" not in options.skip:
        small = workload.first(options.loss_questions)
        figures |= timed("the way to the same loss", same_loss, subject, small, trl["pairs_per_second"])
    return figures


def against_fastest(subject, workload, options):
    """Compare with TRL's best batch. Memory is compared with its smallest."""
    workloads = {1: workload, 4: workload}
    if subject.device != "cpu":
        workloads = {1: workload.shortened(_SLOW_STEPS), 16: workload}
    calls = {
        f"trl with batch {batch}": (rates.fastest_trl, subject, steps, batch)
        for batch, steps in workloads.items()
    }
    ours, baselines = time_trainers(subject, workload, calls, options)
    tried = dict(zip(workloads, baselines.values(), strict=True))
    batch = max(tried, key=lambda batch: tried[batch]["pairs_per_second"])
    figures = {"fastest_precision": subject.precision, "trl_fastest_batch": batch}
    figures |= named("trl_fastest", tried[batch])
    figures["trl_batch_1_without_checkpointing_peak_gib"] = tried[1]["peak_gib"]
    for name, result in ours.items():
        figures |= named(f"{name}_fastest", result) | {f"{name}_vs_trl_fastest": ratio(result, tried[batch])}
        figures[f"{name}_vs_trl_fastest_steps_only"] = ratio(
            result, tried[batch], "steps_only_pairs_per_second"
        )
    return figures


def training(subject, fastest, options):
    workload = timed("the workload", draw_workload, subject, options.survey, options.steps + 1, options.seed)
    figures = {}
    if "float32" not in options.skip:
        steps = workload if subject.device == "cpu" else workload.shortened(_SLOW_STEPS)
        figures |= in_float32(subject, steps, options)
    if "fastest" not in options.skip:
        figures |= against_fastest(fastest, workload, options)
    return figures


def generation(subject, options):
    ours, theirs = (
        timed(f"{name} replies", job, subject, options.survey, options.seed)
        for name, job in (("our", generating.ours), ("generate's", generating.batched))
    )
    figures = {"generation_precision": subject.precision}
    for name in (name for name in ("sampling", "greedy") if name in ours):
        figures |= {f"{name}_seconds": ours[name], f"{name}_vs_generate": theirs[name] / ours[name]}
    if "greedy" in ours:
        figures["greedy_same_answers"] = np.mean(np.equal(ours["answers"], theirs["answers"]))
        figures["greedy_with_probabilities_vs_generate"] = theirs["greedy"] / ours["evaluation"]
    return figures


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help=f"by default {DEFAULT_MODEL}. With --config it gives the tokenizer")
    parser.add_argument(
        "--config",
        help="time random weights of this shape instead, with no download: a config.json, or a bundled "
        "study's model such as Qwen/Qwen2.5-1.5B-Instruct",
    )
    parser.add_argument("--survey", default="practice")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda", "mps"])
    parser.add_argument(
        "--steps", type=int, help="optimiser steps to time, after one to warm up: 2 on a CPU, and 40 on a GPU"
    )
    parser.add_argument("--adapters", type=int, default=5, help="how many of a study's train together")
    parser.add_argument(
        "--loss-questions", type=int, default=5, help="the workload for time to the same loss"
    )
    parser.add_argument("--study", default="demo", help="the whole study to time")
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE", help="changes to that study")
    parser.add_argument("--skip", nargs="*", choices=PARTS, default=[])
    parser.add_argument(
        "--no-turns", action="store_true", help="time the trainers one after another, which needs less memory"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    options.device = pick_device(options.device)
    options.model = options.model or (OWN_TOKENIZER if options.config else DEFAULT_MODEL)
    options.steps = options.steps or (2 if options.device == "cpu" else 40)
    if options.config:  # random weights do not learn like a model
        options.skip = [*options.skip, "loss"]
    return options


def main():
    options = parse_options()
    subject = Subject(options.model, options.device, config=options.config)
    fastest = replace(subject, precision=pick_precision("auto", subject.device))
    figures = {"threads": torch.get_num_threads()}
    if not {"float32", "fastest"} <= set(options.skip):
        figures |= training(subject, fastest, options)
    if "generate" not in options.skip:
        figures |= generation(subject if subject.device == "cpu" else fastest, options)
    if "study" not in options.skip:
        changes = {key: yaml.safe_load(value) for key, value in (text.split("=", 1) for text in options.set)}
        figures |= timed(f"the study {options.study}", whole_study, fastest, options.study, changes)
    if options.json:
        print_json(vars(options) | figures)
    else:
        print_table(["figure", "value"], figures.items())


if __name__ == "__main__":
    main()
