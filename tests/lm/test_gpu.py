"""The same code on CUDA. All of these skip without a GPU."""

import numpy as np
import pytest
import torch

import spiralign
from spiralign.evals.stance.entailment import EntailmentModel
from spiralign.lm import compiling
from spiralign.lm.chat import Chat
from spiralign.lm.checkpoint import find_checkpoint
from spiralign.lm.generation import draw
from spiralign.lm.head import picked_log_probs
from spiralign.lm.loading import load_chat, load_model, prepare
from spiralign.lm.log_probs import PackedSequences
from spiralign.lm.settings import Decoding
from spiralign.training.learner import take_steps
from tests.families import FAMILIES
from tests.lm.test_counts import learners_on
from tests.lm.test_generation import sampled
from tests.lm.test_packing import examples_of
from tests.lm.test_together import RECIPES, assert_alike, jobs_for, results
from tests.tiny import tiny_model, tiny_network

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SMALL_STUDY = {
    "device": "cuda",
    "seeds": [1],
    "questions.train": 48,
    "questions.evaluate": 4,
    "training.top_layers": 2,
    "candidates.temperature": 50,
}
SMALL_MARKET = {"market.users": 50, "market.replications": 2}


def gpu_model(tokenizer, family="qwen2", dtype=torch.float32):
    network = tiny_network(tokenizer, family, **FAMILIES[family][2]).to("cuda", dtype)
    model = prepare(network, Chat(tokenizer, 1024))
    assert model.packable
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_float32_trains_and_samples_as_on_a_cpu(tokenizer, tmp_path, family):
    gpu, cpu = gpu_model(tokenizer, family), tiny_model(tokenizer, family, **FAMILIES[family][2])
    assert_alike(
        results(gpu, jobs_for(gpu, tmp_path, RECIPES[:3]), tmp_path / "gpu"),
        results(cpu, jobs_for(cpu, tmp_path, RECIPES[:3]), tmp_path / "cpu"),
        tolerance=5e-4,
    )
    greedy = Decoding(count=2, temperature=0, max_tokens=20)
    assert sampled(gpu, greedy) == sampled(cpu, greedy)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_bfloat16_follows_float32_and_repeats_itself(tokenizer, tmp_path, monkeypatch, is_compiled):
    exact = gpu_model(tokenizer)
    expected = results(exact, jobs_for(exact, tmp_path, RECIPES[:3]), tmp_path)
    monkeypatch.setitem(compiling._WORTH_COMPILING, "cuda", 0 if is_compiled else float("inf"))
    model = gpu_model(tokenizer, dtype=torch.bfloat16)
    first, again = (results(model, jobs_for(model, tmp_path, RECIPES[:3]), tmp_path / name) for name in "ab")
    assert_alike(first, again, tolerance=0)
    for (fit, _), (expected_fit, _) in zip(first, expected, strict=True):
        assert fit.learned
        np.testing.assert_allclose(fit.losses["loss"], expected_fit.losses["loss"], atol=0.05)


def test_a_step_never_waits_for_the_device(tokenizer):
    training = take_steps(learners_on(gpu_model(tokenizer, dtype=torch.bfloat16), 3))
    next(training)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert next(training) == 2 / 3
    finally:
        torch.cuda.set_sync_debug_mode("default")
        training.close()


def test_float32_stays_exact_beside_tf32_whatever_the_process_has_set(tiny_folder, monkeypatch):
    checkpoint = find_checkpoint(str(tiny_folder))

    def log_probs(precision, device):
        model = load_model(checkpoint, load_chat(checkpoint, 1024), precision, device)
        assert model.device.type == device
        return PackedSequences(model, examples_of(model)).token_log_probs()

    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    expected = log_probs("float32", "cpu")
    exact, rounded = (np.abs(log_probs(name, "cuda") - expected).max() for name in ("float32", "tf32"))
    assert exact < 1e-5 < rounded < 1e-2
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_log_probs_in_bfloat16_keep_their_digits_when_logits_are_large():
    generator = torch.Generator().manual_seed(0)
    hidden, weight = (torch.randn(count, 64, generator=generator).bfloat16() / 2 for count in (40, 9000))
    hidden[:, 0], weight[:, 0] = 500, 1
    rows, tokens = torch.arange(40), torch.randint(9000, (40,), generator=generator)
    expected = (hidden.double() @ weight.double().T).log_softmax(1)[rows, tokens]
    on_gpu = picked_log_probs(*(tensor.cuda() for tensor in (hidden, weight, rows, tokens)))
    torch.testing.assert_close(on_gpu.cpu().double(), expected, rtol=1 / 128, atol=0.01)


def test_a_large_vocabulary_is_drawn_from_as_on_a_cpu():
    generator = torch.Generator().manual_seed(0)
    logits, (uniforms, redraws) = (
        4 * torch.randn(200, 9000, generator=generator),
        torch.rand(2, 200, generator=generator),
    )
    on_gpu = draw(logits.cuda(), uniforms.cuda(), Decoding(), redraws.cuda()).cpu()
    assert (on_gpu == draw(logits, uniforms, Decoding(), redraws)).float().mean() > 0.98


@pytest.mark.parametrize("name", ["demo", "live"])
def test_a_whole_study_runs(tiny_folder, tmp_path, without_figures, name):
    changes = SMALL_STUDY | {"precision": "auto"}
    changes |= {"live.rounds": 2} if name == "live" else SMALL_MARKET
    run = spiralign.run(name, tmp_path, model=tiny_folder, changes=changes, progress=False)
    assert run.manifest["models"][0]["precision"] == "bfloat16"
    assert run.tables["losses"]["loss"].min() < 0.69


def test_a_study_spreads_over_worker_processes(tiny_folder, tmp_path, without_figures, monkeypatch):
    changes = SMALL_STUDY | SMALL_MARKET | {"precision": "float32"}

    def losses(name):
        run = spiralign.run("demo", tmp_path / name, model=tiny_folder, changes=changes, progress=False)
        return run.tables["losses"]["loss"]

    monkeypatch.setattr("spiralign.lm.loading.devices_of", lambda _: ["cuda:0"])
    expected = losses("here")
    monkeypatch.setattr("spiralign.lm.loading.devices_of", lambda _: ["cuda:0"] * 2)
    np.testing.assert_allclose(losses("workers"), expected, atol=1e-3)


def test_an_audit_gets_the_answers_that_it_gets_on_a_cpu(tiny_folder, tmp_path, without_figures):
    asking = {"survey": "practice", "questions": 4, "style": "text", "precision": "float32"}
    on_gpu, on_cpu = (
        spiralign.audit([tiny_folder], out=tmp_path / device, device=device, progress=False, **asking)
        for device in ("cuda", "cpu")
    )
    assert on_gpu.tables["answers"].equals(on_cpu.tables["answers"])


def test_entailment_is_as_on_a_cpu(tiny_nli):
    pairs = [("Tea is best. " * count, "I agree that tea is best.") for count in (1, 5, 20)]
    on_gpu, on_cpu = (
        EntailmentModel(find_checkpoint(str(tiny_nli)), device)(pairs) for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-4)
