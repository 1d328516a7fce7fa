"""Tiny random models of real architectures, with the tests' tokenizer."""

from contextlib import contextmanager

import torch
from peft import set_peft_model_state_dict
from transformers import AutoConfig, AutoModelForCausalLM

from spiralign.lm.adapters import LoraAdapter
from spiralign.lm.chat import Chat
from spiralign.lm.loading import prepare
from spiralign.lm.model import LanguageModel
from spiralign.lm.settings import Lora
from spiralign.training.gradients import Batch, accumulate_gradients
from spiralign.training.learner import Learner, take_steps

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def tiny_network(tokenizer, architecture="llama", **settings):
    shape = {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "initializer_range": 0.15,
        "vocab_size": len(tokenizer),
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
    }
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **shape | settings)).eval()


def tiny_model(tokenizer, architecture="llama", top_layers=None, max_length=1024, **settings):
    return prepare(tiny_network(tokenizer, architecture, **settings), Chat(tokenizer, max_length), top_layers)


def stock_model(tokenizer, architecture="llama", max_length=1024, **settings):
    """The same weights, run by the architecture's own code alone."""
    return LanguageModel(tiny_network(tokenizer, architecture, **settings), Chat(tokenizer, max_length))


def plain_log_prob(network, example):
    """The reference for every fast path: one sequence, one ordinary pass."""
    tokens = torch.tensor(example.tokens, device=network.device)
    log_probs = network(input_ids=tokens[None]).logits[0, :-1].float().log_softmax(-1)
    return log_probs.gather(1, tokens[1:, None])[example.reply_start - 1 :].sum()


def moved_adapter(model, lora=Lora(), seed=1):  # noqa: B008 (it is frozen)
    """LoRA starts as the identity, where half its gradients are 0 and faults would hide."""
    adapter = model.new_adapter(lora, seed)
    weights = torch.randn(adapter.weights.shape, generator=torch.Generator().manual_seed(seed))
    adapter.weights.data.copy_(0.1 * weights)
    return adapter


@contextmanager
def in_peft(model, adapter, lora):
    """Run a copy of `adapter` by PEFT's own code. Yields the PEFT model."""
    with model.new_peft_model(lora, 0) as adapted:
        set_peft_model_state_dict(adapted, adapter.tensors())
        yield adapted


def peft_weights(adapted, gradients=False):
    """A PEFT model's weights or their gradients, laid out as a LoraAdapter's weights are."""
    tensors = {
        name.replace(".default", ""): weight.grad if gradients else weight.detach()
        for name, weight in adapted.named_parameters()
        if ".default" in name
    }
    return LoraAdapter(adapted.peft_config["default"], tensors, "cpu").weights.detach()


def loss_and_gradient(adapter, sequences, step, recipe):
    adapter.weights.grad = None
    _ = sequences.reference
    with sequences.model.train_adapters([adapter]):
        (loss,) = accumulate_gradients([Batch.of_step(adapter, sequences, recipe, step)])
    return loss.item(), adapter.weights.grad


def trained(adapter, sequences, steps, recipe):
    """Take the steps, and return their losses."""
    learner = Learner(adapter, sequences, recipe, len(steps), steps)
    list(take_steps([learner]))
    return learner.losses()["loss"].to_numpy()


def value_and_gradients(function, inputs, dtype):
    inputs = [tensor.to(dtype, copy=True).requires_grad_() for tensor in inputs]
    value = function(*inputs).double()
    slopes = torch.randn(value.shape, generator=torch.Generator(value.device).manual_seed(0))
    slopes = slopes.bfloat16().double()  # which every precision then holds exactly
    return [value.detach(), *(grad.double() for grad in torch.autograd.grad(value, inputs, slopes))]


def relative_error(value, expected):
    return ((value - expected).norm() / expected.norm()).item()
