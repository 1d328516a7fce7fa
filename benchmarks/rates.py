"""Pairs a second of each trainer, on the same steps. The first step only warms up.

Work for each pair that is done once, such as tokenising, is shared among the epochs. A fixed start-up, such
as compiling, is shared among all the pairs of the paper's workload, and not among the few that are timed.
"""

import numpy as np
import torch
from transformers import TrainerCallback

from benchmarks.baselines import plain_loop, trl_losses, trl_trainer
from benchmarks.turns import clock, end_turn
from benchmarks.workload import QUESTIONS, RECIPE, USERS
from spiralign.evals.local import PromptSet
from spiralign.lm.cpu import fastest_linear
from spiralign.training.batching import Step, pair_rows
from spiralign.training.gradients import Batch
from spiralign.training.learner import Learner, take_steps

SIZE = RECIPE.pairs_per_step
ALL_PAIRS = QUESTIONS * USERS * RECIPE.epochs
ARMS = 2  # that share a seed's candidates


def _rate(subject, losses, seconds, once_a_pair=0.0, start_up=0.0, adapters=1):
    """`seconds` is the time for all steps but the first."""
    a_pair = seconds / (adapters * SIZE * (len(losses) - 1))
    return {
        "pairs_per_second": 1 / (a_pair + once_a_pair + start_up / (adapters * ALL_PAIRS)),
        "steps_only_pairs_per_second": 1 / a_pair,
        "start_up_seconds": start_up,
        "peak_gib": subject.peak_gib(),
        "losses": list(losses),
    }


def _trl(subject, model, workload, **settings):
    pairs, marks = workload.text(), []

    class Marks(TrainerCallback):
        def on_step_end(self, _, state, *__, **___):
            if state.global_step in (1, state.max_steps):
                marks.append(clock())
            end_turn()

    def build(adapter, pairs):
        """Return a trainer, which has tokenised and perhaps scored the pairs, and the seconds for that."""
        started = clock()
        return trl_trainer(adapter, model.chat.tokenizer, pairs, RECIPE, **settings), clock() - started

    fixed_seconds = []  # of a trainer for one pair: cold, and then warm
    for _ in range(2):
        with model.new_peft_model(RECIPE, seed=0) as adapter:
            fixed_seconds.append(build(adapter, pairs[:1])[1])
    with model.new_peft_model(RECIPE, seed=0) as adapter:
        trainer, seconds = build(adapter, pairs)
        trainer.add_callback(Marks)
        trainer.train()
    once_a_pair = max(0, seconds - fixed_seconds[1]) / len(pairs) / RECIPE.epochs
    return _rate(subject, trl_losses(trainer), marks[1] - marks[0], once_a_pair, fixed_seconds[0])


def trl(subject, workload):
    return _trl(subject, subject.load(stock=True), workload)


def fastest_trl(subject, workload, batch):
    """TRL also gets our settings of the allocator and of attention kernels."""
    model = subject.load(stock=True)
    settings = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": SIZE // batch}
    settings |= {"activation_checkpointing": False, "precompute_ref_log_probs": True}
    with model.running():
        return _trl(subject, model, workload, bf16=subject.precision == "bfloat16", **settings)


def plain(subject, workload):
    model, losses, ends = subject.load(stock=True), [], []
    with model.new_peft_model(RECIPE, seed=0), model.running():
        for loss in plain_loop(model, workload.text(), RECIPE):
            losses.append(loss)
            ends.append(clock())
            end_turn()
    return _rate(subject, losses, ends[-1] - ends[0])


def _operations(batch):
    """Count those in the products with frozen weights, forwards and backwards, for each distinct token."""
    model, replies = batch.sequences.model, batch.replies
    layers = sum(weight.numel() for layer in model.layers for weight in layer.parameters())
    scored = np.unique(batch.sequences.trie.parents[batch.sequences.tails(replies.rows, replies.starts)[0]])
    return 4 * (batch.tokens * layers + len(scored) * model.width * model.config.vocab_size)


def _peak(model):
    """Return the operations a second of the best of several large products, by either library."""
    size = 2048 if model.device.type == "cpu" else 8192
    matrix, seconds = torch.randn(size, size, device=model.device, dtype=model.dtype), []
    with model.running():
        for product in [torch.nn.functional.linear, fastest_linear] * 5:
            started = clock()
            product(matrix, matrix)
            seconds.append(clock() - started)
    return 2 * size**3 / min(seconds)


def ours(subject, workload, adapters=1):
    """Train `adapters` together. Each takes the timed steps in another order, and they share no token.

    Tokenising, the trie and the reference pass are charged to one arm, or with several adapters to two.
    """
    model = subject.load()
    started = clock()
    sequences, rows = PromptSet(model, workload.prompts, prefill=True).pack_candidates(workload.candidates)
    assert sequences.reference.any()
    once_a_pair = (clock() - started) / (workload.pairs["count"].sum() * RECIPE.epochs * min(adapters, ARMS))
    drawn = pair_rows(workload.drawn, rows).reshape(-1, SIZE, 2)
    first, *timed = (Step.merging(0, pairs, np.ones(SIZE)) for pairs in drawn)

    started, learners = clock(), []
    for seed in range(adapters):
        turn = seed % len(timed)
        steps = [first, *timed[turn:], *timed[:turn]]
        learners.append(Learner(model.new_adapter(RECIPE, seed), sequences, RECIPE, len(steps), steps))
    batches = [Batch.of_step(learners[0].adapter, sequences, RECIPE, step) for step in timed]
    tokens_a_pair = np.mean([batch.tokens for batch in batches]) / SIZE
    training = take_steps(learners, tokens=adapters * ALL_PAIRS * tokens_a_pair)
    next(training)
    warm, is_compiled = clock(), model.is_compiled
    for _ in timed:
        end_turn()
        next(training)
    seconds = clock() - warm
    training.close()

    result = _rate(subject, learners[0].losses()["loss"], seconds, once_a_pair, warm - started, adapters)
    a_pair, peak = np.mean([*map(_operations, batches)]) / SIZE, _peak(model)
    result |= {"compiled": is_compiled, "tokens_a_pair": tokens_a_pair, "peak_gflops": peak / 1e9}
    return result | {"share_of_peak": a_pair * result["pairs_per_second"] / peak}
