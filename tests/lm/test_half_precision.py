"""The quick form of the output head in half precision, against a plain one in float64."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spiralign.lm.head import picked_log_probs
from tests.tiny import relative_error, value_and_gradients

seeds = st.integers(0, 2**31)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=needs_gpu)], autouse=True)
def device(request):
    """Each device rounds in its own way, so every test makes its tensors on each."""
    with torch.device(request.param):
        yield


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
