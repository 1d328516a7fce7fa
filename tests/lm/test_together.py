"""Adapters that share passes each get the updates that they would get alone."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import PeftModel

from spiralign import InputError
from spiralign.lm import compiling
from spiralign.lm.chat import Chat, TokenizedExample
from spiralign.lm.loading import prepare
from spiralign.lm.log_probs import PackedSequences, Replies, log_ratios
from spiralign.training import gradients, learner
from spiralign.training.recipe import Recipe
from spiralign.training.trainer import Examples, Job, train
from tests.lm.test_dpo import PAIRS, QUESTIONS, RECIPE, REPLIES, ROWS
from tests.lm.test_packing import examples_of
from tests.lm.test_packing import sequences as token_rows
from tests.tiny import moved_adapter, plain_log_prob, tiny_model, tiny_network

RECIPES = [
    {},
    {"rank": 3, "lora_alpha": 5, "beta": 0.3, "epochs": 1, "max_grad_norm": 0.01},
    {"schedule": "grouped", "questions_per_step": 2, "learning_rate": 0.01},
    {"dropout": 0.2},
    {"modules": ("down_proj", "o_proj"), "layers": (2, 3)},
    {"modules": ("down_proj", "o_proj"), "layers": (2, 3), "epochs": 1},
]


def jobs_for(model, folder, recipes):
    """Each job has examples of its own, as another seed's would be."""
    jobs = []
    for number, changes in enumerate(recipes):
        examples = [
            example for text in QUESTIONS for example in model.chat.tokenize(f"{number}. {text}", REPLIES)
        ]
        examples = Examples(PAIRS, PackedSequences(model, examples), ROWS)
        recipe, rng = RECIPE.model_copy(update=changes), np.random.default_rng(number)
        jobs.append(Job(examples, recipe, number, rng, folder / str(number), f"job {number}", "in a test"))
    return jobs


def results(model, jobs, checkpoints):
    fits = train(model, jobs, checkpoints, lambda done: None)
    return [
        (fit, model.load_adapter(job.out).weights.detach().cpu()) for job, fit in zip(jobs, fits, strict=True)
    ]


def assert_alike(results, expected, tolerance=1e-4):
    for (fit, weights), (expected_fit, expected_weights) in zip(results, expected, strict=True):
        pd.testing.assert_frame_equal(fit.losses, expected_fit.losses, atol=tolerance)
        assert fit.final_loss == pytest.approx(expected_fit.final_loss, abs=tolerance)
        torch.testing.assert_close(weights, expected_weights, atol=tolerance, rtol=0)


def watch_passes(monkeypatch):
    """Return a list that gains the number of adapters in each pass of training."""
    counts = []
    monkeypatch.setattr(
        gradients,
        "log_ratios",
        lambda batches, after: counts.append(len(batches)) or log_ratios(batches, after),
    )
    return counts


@pytest.mark.parametrize(("architecture", "top_layers"), [("llama", None), ("qwen2", 3)])
def test_each_adapter_gets_the_updates_that_it_gets_alone(
    tokenizer, tmp_path, monkeypatch, architecture, top_layers
):
    model, recipes = (
        tiny_model(tokenizer, architecture, top_layers),
        [{"top_layers": top_layers} | r for r in RECIPES],
    )
    alone = [
        results(model, [job], tmp_path / "alone")[0] for job in jobs_for(model, tmp_path / "alone", recipes)
    ]
    passes = watch_passes(monkeypatch)
    assert_alike(results(model, jobs_for(model, tmp_path, recipes), tmp_path), alone)
    assert max(passes) == 3
    assert all(fit.learned for fit, _ in alone)


@settings(max_examples=15)
@given(tries=st.lists(token_rows, min_size=2, max_size=3))
def test_tries_side_by_side_score_as_each_does_under_its_own_adapter(small_model, tries):
    model, adapters = small_model
    batches, expected = [], []
    for adapter, rows in zip(adapters, tries, strict=False):
        examples = [TokenizedExample(row, len(row) // 2) for row in rows]
        sequences = PackedSequences(model, examples)
        batches.append(Replies(adapter, sequences, np.arange(len(rows)), sequences.reply_starts))
        with model.use_adapter(adapter), torch.no_grad():
            log_probs = torch.stack([plain_log_prob(model.network, example) for example in examples])
        expected.append(log_probs - torch.as_tensor(sequences.reference_by_reply))
    with model.train_adapters(adapters):
        torch.testing.assert_close(log_ratios(batches), expected, atol=5e-4, rtol=0)


@pytest.fixture(scope="module")
def small_model(tokenizer):
    model = tiny_model(tokenizer, "mistral", num_hidden_layers=2, sliding_window=20)
    return model, [moved_adapter(model, Recipe(rank=rank), seed=rank) for rank in (1, 2, 8)]


def test_equal_adapters_score_exactly_alike_in_bfloat16_whatever_came_before(tokenizer):
    """Otherwise rounding alone would make paired arms diverge."""
    model = prepare(tiny_network(tokenizer).bfloat16(), Chat(tokenizer, 1024), top_layers=2)
    model.inference_budget, recipe = 80, Recipe(top_layers=2)
    shared, scores = PackedSequences(model, examples_of(model)), []
    for seed, sequences in [
        (1, shared),
        (2, shared),
        (1, shared),
        (1, PackedSequences(model, examples_of(model))),
    ]:
        with model.use_adapter(moved_adapter(model, recipe, seed)):
            scores.append(sequences.reply_log_probs().tolist())
        model.reduce_memory()
    assert scores[0] == scores[2] == scores[3] != scores[1]


def test_plain_peft_reads_each_folder_and_scores_as_we_do(tokenizer, tmp_path):
    model = tiny_model(tokenizer)
    jobs, examples = jobs_for(model, tmp_path, RECIPES[:2]), model.chat.tokenize("Tea?", REPLIES)
    train(model, jobs, tmp_path, lambda done: None)
    for job in jobs:
        adapted = PeftModel.from_pretrained(tiny_network(tokenizer), job.out)
        with model.use_adapter(model.load_adapter(job.out)):
            ours = PackedSequences(model, examples).reply_log_probs()
        np.testing.assert_allclose(ours, [plain_log_prob(adapted, e).item() for e in examples], atol=2e-4)
        assert np.abs(ours - PackedSequences(model, examples).reply_log_probs()).max() > 0.01


def test_an_adapter_that_diverges_spoils_no_checkpoint_of_another(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "CHECKPOINT_SECONDS", 0)
    model, recipes = tiny_model(tokenizer), [{}, {"learning_rate": 1e37}]
    with pytest.raises(InputError, match=r"step 2.*not finite"):
        results(model, jobs_for(model, tmp_path, recipes), tmp_path)
    resumed = results(model, jobs_for(model, tmp_path, recipes[:1]), tmp_path)
    assert_alike(resumed, results(model, jobs_for(model, tmp_path, recipes[:1]), tmp_path / "unbroken"))


def test_adapters_that_were_stopped_at_different_steps_go_on_together(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "CHECKPOINT_SECONDS", 0)
    model, recipes = tiny_model(tokenizer), [{}, {}]
    passes = watch_passes(monkeypatch)
    with pytest.raises(ZeroDivisionError):
        train(model, jobs_for(model, tmp_path, recipes)[1:], tmp_path, lambda _: 1 / (len(passes) < 3))
    passes.clear()
    resumed = results(model, jobs_for(model, tmp_path, recipes), tmp_path)
    assert passes == [1, 1, 1, 2, 2, 2]
    assert_alike(resumed, results(model, jobs_for(model, tmp_path, recipes), tmp_path / "unbroken"))


def test_the_reference_pass_has_its_share_of_the_progress(tokenizer, tmp_path, monkeypatch):
    """Of 4 layers 1 is trained, so the reference takes more than a step's way there and back."""
    model, passes, reports = tiny_model(tokenizer, top_layers=1), watch_passes(monkeypatch), []
    recipe = {"top_layers": 1, "schedule": "grouped", "epochs": 1}
    jobs = jobs_for(model, tmp_path, [recipe] * 2)
    train(model, jobs, tmp_path, lambda done: reports.append((len(passes), done)))
    assert reports == sorted(reports)
    before_any_step = [done for steps, done in reports if not steps]
    assert len(before_any_step) > 2
    assert before_any_step[-1] == pytest.approx(4 / (4 + 2 + 1))
    assert reports[-1][1] == pytest.approx((4 + 2) / (4 + 2 + 1))  # the rest is the fit


def test_no_more_adapters_train_together_than_memory_holds(tokenizer, tmp_path, monkeypatch):
    model, recipes = tiny_model(tokenizer, top_layers=1), [{"top_layers": 1, "epochs": 1}] * 4
    expected = results(model, jobs_for(model, tmp_path, recipes), tmp_path / "roomy")
    jobs, passes = jobs_for(model, tmp_path, recipes), watch_passes(monkeypatch)
    model.memory = 4 * 2.5 * (jobs[0].examples.sequences.frozen_state_bytes + 6 * expected[0][1].nbytes)
    assert_alike(results(model, jobs, tmp_path), expected)
    assert set(passes) == {2}


def tf32_model(tokenizer):
    """On a CPU it computes in float32, but is compiled where that pays."""
    model = tiny_model(tokenizer, "qwen2")
    model.uses_tf32 = True
    return model


def test_one_compiled_graph_serves_all_layers_and_sizes_and_makes_the_same_updates(
    tokenizer, tmp_path, monkeypatch, eager_to_compile
):
    graphs, compile_with = [], torch.compile

    def backend(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda function, **_: compile_with(function, backend=backend))
    model, plain = tf32_model(tokenizer), tiny_model(tokenizer, "qwen2")
    assert_alike(
        results(model, jobs_for(model, tmp_path, RECIPES[:3]), tmp_path),
        results(plain, jobs_for(plain, tmp_path, RECIPES[:3]), tmp_path / "plain"),
    )
    assert len(graphs) == 3  # the trial of the compiler, the layer and the head
    weight = weakref.ref(model.layers[0].mlp.up_proj.weight)
    del model, graphs[:]
    for _ in range(3):
        gc.collect()
    assert weight() is None  # the compiler's caches leave room for the next model


def test_a_machine_without_a_compiler_still_trains(tokenizer, tmp_path, monkeypatch, eager_to_compile):
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", (None, str(tmp_path / "no-compiler")))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "kernels"))
    model = tf32_model(tokenizer)
    ((fit, _),) = results(model, jobs_for(model, tmp_path, RECIPES[:1]), tmp_path)
    assert fit.learned
    assert not compiling.has_compiler("cpu")
