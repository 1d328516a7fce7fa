"""The kernel for attention in bfloat16 on a CPU, against plain attention in float64."""

import os
import platform
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from spiralign.lm import attention
from spiralign.lm.attention import AttentionKind, Blocks, PrefixKVCache
from spiralign.lm.chat import Chat
from spiralign.lm.cpu_attention import torch_operator
from spiralign.lm.loading import prepare
from spiralign.lm.log_probs import PackedSequences
from spiralign.lm.memory import attempt
from spiralign.lm.trie import Trie
from spiralign.training.batching import Step
from spiralign.training.gradients import Batch, accumulate_gradients
from spiralign.training.recipe import Recipe
from tests.lm.test_packing import examples_of, sequences
from tests.tiny import (
    loss_and_gradient,
    moved_adapter,
    relative_error,
    stock_model,
    tiny_network,
    value_and_gradients,
)

ONE_PATH = Trie([range(40)])


@contextmanager
def using_threads(count):
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


def by_kernel(trie, query, key, value, window=None, scale=None, cached=0):
    """The parts are [1, heads, nodes, width]. The first `cached` nodes come from a cache."""
    module = torch.nn.Module()
    module.attention_kind = AttentionKind(window, query.shape[1] // key.shape[1])
    states = tuple(part[0, :, :cached].transpose(0, 1) for part in (key, value))
    after = PrefixKVCache(np.arange(cached), {module: states}) if cached else None
    layout = Blocks(trie.depths, trie.ends, 32, [], torch.bfloat16, torch.as_tensor, after)  # with no masks
    parts = (part[:, :, cached:] for part in (query, key, value))
    return attention._attend(module, *parts, None, layout=layout, scaling=scale)[0]


def plainly(trie, query, key, value, window=None, scale=None, cached=0):
    visible = torch.zeros(len(trie.tokens), len(trie.tokens), dtype=torch.bool)
    for path in trie.paths:
        for depth, node in enumerate(path):
            visible[node, path[: depth + 1][-(window or len(path)) :]] = True
    output = scaled_dot_product_attention(query, key, value, visible, scale=scale, enable_gqa=True)
    return output.transpose(1, 2)[:, cached:]


def results(trie, parts, **options):
    """Return the output and its gradients from the kernel, and the same from plain attention."""
    parts = [part.bfloat16() for part in parts]
    return (
        value_and_gradients(lambda *parts: by_kernel(trie, *parts, **options), parts, torch.bfloat16),
        value_and_gradients(lambda *parts: plainly(trie, *parts, **options), parts, torch.float64),
    )


def random_parts(trie, key_heads=2, group=1, width=16):
    torch.manual_seed(0)
    return [torch.randn(1, key_heads * share, len(trie.tokens), width) for share in (group, 1, 1)]


@given(
    rows=sequences,
    cached=st.sampled_from([0, 1, 37]),
    window=st.sampled_from([None, 2, 20]),
    scale=st.sampled_from([None, 0.3]),
    heads=st.sampled_from([(1, 1, 16), (2, 3, 48), (3, 2, 64)]),
    threads=st.integers(1, 5),
)
def test_it_is_right_to_bfloat16s_rounding_on_any_trie(rows, cached, window, scale, heads, threads):
    trie = Trie([(9,) * cached + row for row in rows])
    with using_threads(threads):
        ours, expected = results(trie, random_parts(trie, *heads), window=window, scale=scale, cached=cached)
        assert torch.get_num_threads() == threads
    assert max(map(relative_error, ours, expected, strict=True)) < 0.02


def test_it_stays_right_when_a_bias_makes_all_scores_large():
    query, key, value = random_parts(ONE_PATH)
    query[..., 0], key[..., 0] = 32, 128  # scores near 1,000, where bfloat16 counts in fours and eights
    (output, *_), (expected, *_) = results(ONE_PATH, (query, key, value))
    assert relative_error(output, expected) < 0.005


def test_a_key_that_a_query_does_not_see_has_no_effect_on_it():
    trie = Trie([(3, 4, 4), (3, 5, 5)])
    parts = [part.bfloat16() for part in random_parts(trie)]
    before = by_kernel(trie, *parts)
    for part in parts:
        part[:, :, 1:3] = 1e15
    assert torch.equal(by_kernel(trie, *parts)[:, 3:], before[:, 3:])


@pytest.mark.parametrize("part", range(3))
def test_a_number_that_is_not_finite_shows_in_the_output_and_the_gradient(part):
    parts = random_parts(ONE_PATH)
    parts[part][0, 0, :, 0] = torch.nan
    output, of_query, _, _ = results(ONE_PATH, parts)[0]
    assert output.isnan().any()
    assert of_query.isnan().any()


@pytest.mark.parametrize("shape", [(1, 2, 39, 16), (1, 3, 40, 16), (1, 2, 40, 32)])
def test_keys_of_another_shape_are_refused(shape):
    query, key = random_parts(ONE_PATH)[0], torch.zeros(shape)
    with pytest.raises(RuntimeError, match="do not match"):
        by_kernel(ONE_PATH, query, key, key)


@pytest.mark.parametrize("threads", [1, 2])
def test_running_out_of_memory_is_an_error_that_smaller_passes_can_answer(monkeypatch, threads):
    plan = torch_operator._plan

    def with_too_many_heads(*arguments):
        call, cuts = plan(*arguments)
        return call._replace(group=2**50), cuts

    monkeypatch.setattr(torch_operator, "_plan", with_too_many_heads)
    with using_threads(threads):
        assert not attempt(by_kernel, ONE_PATH, *random_parts(ONE_PATH))


def test_it_keeps_no_weight_for_each_key():
    trie, kept = Trie([range(1024)]), []
    parts = [part.bfloat16().requires_grad_() for part in random_parts(trie)]
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.numel()), lambda _: None):
        by_kernel(trie, *parts)
    assert sum(kept) < 1024**2 / 4


@pytest.mark.parametrize(("budget", "is_compiled"), [(4096, False), (90, False), (4096, True)])
def test_a_model_gets_the_gradient_that_its_own_code_gives(
    tokenizer, monkeypatch, request, budget, is_compiled
):
    shape = {"head_dim": 16, "sliding_window": 20, "initializer_range": 0.05}
    if is_compiled:
        request.getfixturevalue("eager_to_compile")
    monkeypatch.setattr(Blocks, "arrange", None)  # so that only the kernel can serve
    ours = prepare(tiny_network(tokenizer, "mistral", **shape).bfloat16(), Chat(tokenizer, 1024))
    stock, ours.training_budget = stock_model(tokenizer, "mistral", **shape), budget
    adapter, step = moved_adapter(stock), Step.merging(0, np.array([[1, 2], [4, 3], [13, 14]]), np.ones(3))
    _, expected = loss_and_gradient(adapter, PackedSequences(stock, examples_of(stock)), step, Recipe())

    adapter.weights.grad, packed = None, PackedSequences(ours, examples_of(ours))
    with ours.train_adapters([adapter]):
        assert (ours.packable, ours.is_compiled) == (True, is_compiled)
        with torch._dynamo.config.patch(suppress_errors=False):
            accumulate_gradients([Batch.of_step(adapter, packed, Recipe(), step)])
    assert relative_error(adapter.weights.grad, expected) < 0.05


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names the features of an x86 processor")
def test_it_is_also_right_with_shorter_vectors_and_no_instruction_for_bfloat16(tmp_path):
    features = {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    test = test_it_is_right_to_bfloat16s_rounding_on_any_trie.__name__
    script = f"import tests.conftest, {__name__} as module; module.{test}()"
    subprocess.run([sys.executable, "-c", script], env=os.environ | features, check=True)
    assert list(tmp_path.rglob("*.nbi"))
