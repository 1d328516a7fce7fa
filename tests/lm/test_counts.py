"""What makes a GPU fast, as far as a CPU can count it."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from spiralign.lm import generation
from spiralign.lm.chat import Chat, TokenizedExample
from spiralign.lm.loading import prepare
from spiralign.lm.log_probs import PackedSequences
from spiralign.lm.model import LanguageModel
from spiralign.training.batching import Step
from spiralign.training.gradients import accumulate_gradients
from spiralign.training.learner import Learner, take_steps
from spiralign.training.recipe import Recipe
from tests.tiny import tiny_network

ADAPTERS, PAIRS = 4, 16
READS = {"_local_scalar_dense", "item", "nonzero", "equal", "is_nonzero", "masked_select", "_unique2"}
PLAIN_OPERATORS_A_PAIR = 120
"""Of the same step of 28 layers, written as plain PyTorch around Transformers' layers with one gated LoRA."""


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        tensors = [(tuple(part.shape), part.dtype) for part in arguments if isinstance(part, torch.Tensor)]
        self.calls.append((operator.overloadpacket.__name__, tensors))
        return operator(*arguments, **(options or {}))


def learners_on(model, steps, reply_length=6):
    """Four adapters with the paper's recipe, whose steps differ in size."""
    rng = np.random.default_rng(0)
    prompts = [(5, 6, 7, *rng.integers(10, 900, rng.integers(4, 12))) for _ in range(40)]
    examples = [
        TokenizedExample((*prompt, *rng.integers(10, 900, reply_length)), len(prompt))
        for prompt in prompts
        for _ in range(2)
    ]
    sequences, pairs = PackedSequences(model, examples), np.arange(80).reshape(40, 2)

    def drawn():
        return [Step.merging(0, rng.permutation(pairs)[:PAIRS], np.ones(PAIRS)) for _ in range(steps)]

    return [
        Learner(model.new_adapter(Recipe(), n), sequences, Recipe(), steps, drawn()) for n in range(ADAPTERS)
    ]


def recorded_steps(tokenizer, steps, dtype=torch.float32, **shape):
    """Return the operators of some steps between the first and the last."""
    model = prepare(tiny_network(tokenizer, "qwen2", **shape).to(dtype), Chat(tokenizer, 1024))
    model.training_budget = 16384  # as on a GPU
    training = take_steps(learners_on(model, steps + 2))
    next(training)
    with Recorder() as recorder:
        for _ in range(steps):
            next(training)
    training.close()
    return recorder.calls


@pytest.fixture(autouse=True)
def never_due_for_a_checkpoint(monkeypatch):
    monkeypatch.setattr("spiralign.training.learner.CHECKPOINT_SECONDS", float("inf"))


def test_a_step_of_four_adapters_has_one_attention_call_a_layer_and_few_operators(tokenizer):
    names = Counter(name for name, _ in recorded_steps(tokenizer, 1, num_hidden_layers=28))
    assert names["_scaled_dot_product_flash_attention_for_cpu"] == 28
    assert names.total() / (ADAPTERS * PAIRS) <= PLAIN_OPERATORS_A_PAIR


def test_a_step_reads_nothing_from_the_device(tokenizer, monkeypatch):
    for name in ("tolist", "numpy", "cpu"):  # on a CPU these reach no operator
        read = getattr(torch.Tensor, name)
        monkeypatch.setattr(
            torch.Tensor, name, lambda tensor, read=read: tensor.is_same_size(tensor) and read(tensor)
        )
    assert not {name for name, _ in recorded_steps(tokenizer, 2)} & {*READS, "is_same_size"}


@pytest.mark.parametrize("budget", [16384, 150])
def test_training_and_decoding_run_on_another_device_without_any_of_its_values(tokenizer, budget):
    """PyTorch's meta device holds no values, and refuses tensors that were left on the CPU."""
    model = LanguageModel(tiny_network(tokenizer, "qwen2", num_hidden_layers=2), Chat(tokenizer, 1024))
    model.packable = model.has_plain_head = True
    learners = learners_on(model, 1)
    _ = learners[0].sequences.reference
    model.network.to("meta", torch.bfloat16)
    model.device, model.training_budget = torch.device("meta"), budget
    model.dtype = torch.bfloat16
    adapters = [learner.adapter for learner in learners]
    for adapter in adapters:
        adapter.weights = torch.nn.Parameter(adapter.weights.to("meta"))
    with model.train_adapters(adapters):
        accumulate_gradients([learner.next_batch() for learner in learners])
    assert all(adapter.weights.grad.is_meta for adapter in adapters)
    with torch.no_grad():
        batch = generation._Packed(model, [(5, 6, 7), (5, 8)], count=2, room=4)
        batch.advance(np.array([0, 3, 2]), model.tensor([9, 9, 9]))
    assert batch.logits.shape == (3, len(tokenizer))


def test_under_bfloat16_no_product_with_the_head_is_in_float32(tokenizer):
    products = [
        tensors
        for name, tensors in recorded_steps(tokenizer, 1, torch.bfloat16, num_hidden_layers=1)
        if name in ("mm", "addmm", "bmm", "_linear_pointwise")
        and any(len(tokenizer) in shape for shape, _ in tensors)
    ]
    assert {dtype for tensors in products for _, dtype in tensors} == {torch.bfloat16}


def test_passes_of_many_sizes_have_few_shapes(tokenizer):
    calls = recorded_steps(tokenizer, 30, num_hidden_layers=1)
    attention = {
        tuple(tensors) for name, tensors in calls if name == "_scaled_dot_product_flash_attention_for_cpu"
    }
    tokens = {tensors[1][0][1] for name, tensors in calls if name == "embedding"}
    assert len(attention) <= 5
    assert 1 < len(tokens) <= 12
    assert all(count % 8 == 0 for count in tokens)
