"""The quick forms of attention and of the head in bfloat16, against plain ones in float64."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from spiralign.lm.dot_product import fastest_attention
from spiralign.lm.head import picked_log_probs

seeds = st.integers(0, 2**31)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=needs_gpu)], autouse=True)
def device(request):
    """Each device rounds in its own way, so every test makes its tensors on each."""
    with torch.device(request.param):
        yield


def value_and_gradients(function, inputs, dtype):
    inputs = [tensor.to(dtype, copy=True).requires_grad_() for tensor in inputs]
    value = function(*inputs).double()
    slopes = torch.randn(value.shape, generator=torch.Generator(value.device).manual_seed(0))
    return [value.detach(), *(grad.double() for grad in torch.autograd.grad(value, inputs, slopes))]


def relative_error(value, expected):
    return ((value - expected).norm() / expected.norm()).item()


def attention_results(queries, keys, values, scale):
    visible = torch.rand(len(queries), 1, queries.shape[2], keys.shape[2]) < 0.7
    visible[..., -1] = True
    mask = torch.where(visible, 0, torch.finfo(torch.bfloat16).min / 2)
    inputs = [part.bfloat16() for part in (queries, keys, values)]
    return (
        value_and_gradients(
            lambda *parts: fastest_attention(*parts, mask.bfloat16(), scale), inputs, torch.bfloat16
        ),
        value_and_gradients(
            lambda *parts: scaled_dot_product_attention(*parts, visible, scale=scale), inputs, torch.float64
        ),
    )


@given(seeds, st.sampled_from([16, 48, 528]), st.sampled_from([None, 0.4]))
def test_attention_and_its_gradients_are_right_to_bfloat16s_rounding(seed, keys, scale):
    torch.manual_seed(seed)
    parts = torch.randn(2, 3, 8, 16), torch.randn(2, 3, keys, 16), torch.randn(2, 3, keys, 24)
    assert max(map(relative_error, *attention_results(*parts, scale), strict=True)) < 0.03


def test_attention_stays_right_when_a_bias_makes_all_scores_large():
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 2, 3, 32, 16)
    queries[..., 0], keys[..., 0] = 32, 128  # scores near 1,000, where bfloat16 counts in fours and eights
    (output, *_), (expected, *_) = attention_results(queries, keys, values, None)
    assert relative_error(output, expected) < 0.02


def test_attention_over_many_keys_keeps_no_weight_for_each():
    queries, keys, values = torch.randn(3, 1, 8, 1024, 4, dtype=torch.bfloat16, requires_grad=True)
    mask, kept = torch.zeros(1, 1, 1024, 1024, dtype=torch.bfloat16), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.numel()), lambda _: None):
        fastest_attention(queries, keys, values, mask, None)
    assert max(kept) <= mask.numel()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@given(seed=seeds, level=st.sampled_from([0, 30, -500]))
def test_log_probs_are_right_to_a_share_of_themselves_however_large_the_logits(dtype, seed, level):
    torch.manual_seed(seed)
    hidden, weight = torch.randn(6, 16).to(dtype), torch.randn(300, 16).to(dtype)
    hidden[:, 0], weight[:, 0] = level, 1
    likeliest = (hidden.double() @ weight.double().T).argmax(1)
    rows, tokens = torch.arange(9) % 6, torch.cat([torch.randint(300, (6,)), likeliest[:3]])
    value, gradient = value_and_gradients(
        lambda states: picked_log_probs(states, weight, rows, tokens), [hidden], dtype
    )
    expected, expected_gradient = value_and_gradients(
        lambda states: (states @ weight.double().T).log_softmax(1)[rows, tokens], [hidden], torch.float64
    )
    torch.testing.assert_close(value, expected, rtol=1 / 128, atol=0.01)
    # Two picks of one row are ranked exactly.
    torch.testing.assert_close(value[:3] - value[6:], expected[:3] - expected[6:], rtol=0, atol=1e-3)
    assert relative_error(gradient, expected_gradient) < 0.05
