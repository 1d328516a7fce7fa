"""One pass of the network over tries that stand side by side, without the work whose result nothing reads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from spiralign.lm.adapters import AdapterStack, LoraAdapter
from spiralign.lm.attention import Blocks, DecodeKVCache, PrefixKVCache, own_attention, round_up
from spiralign.lm.compiling import compiled_layer
from spiralign.lm.model import LanguageModel
from spiralign.lm.trie import Trie

_TOKEN_STEP = 8  # a pass is padded to a multiple of this, so that few shapes of product occur
_BLOCKS_A_PATH = 8  # longer paths get larger blocks, since every block copies its ancestors' keys


@dataclass(frozen=True)
class Segment:
    """The part of a pass that comes from one trie."""

    trie: Trie
    nodes: np.ndarray
    """In order, with all their ancestors unless a cache holds those."""
    adapter: LoraAdapter | None = None
    """Its owner among the adapters in training. Without one, the model's active adapter acts."""
    frozen_states: Tensor | None = None
    """What the frozen layers make of each of the trie's nodes, if that is known."""


@contextmanager
def _wrapped(modules: Sequence[Any], wrapper: Callable[..., Tensor]) -> Iterator[None]:
    """Call `wrapper`, with a module's forward and its arguments, in place of that forward."""
    forwards = [module.forward for module in modules]
    for module, forward in zip(modules, forwards, strict=True):
        vars(module)["forward"] = partial(wrapper, forward)
    try:
        yield
    finally:
        for module, forward in zip(modules, forwards, strict=True):
            vars(module)["forward"] = forward
            if forward == type(module).forward.__get__(module):
                del vars(module)["forward"]


def bypassed(layers: Sequence[Any], output: Tensor | None = None) -> Any:
    """Within this block `layers` return `output`, or else their input, without computing anything."""
    return _wrapped(layers, lambda _, hidden, *__, **___: hidden if output is None else output)


def _only_at(
    keep: Tensor, stack: AdapterStack | None, mlp: Callable[[Tensor], Tensor], hidden: Tensor
) -> Tensor:
    """Run the last layer's MLP only where the head will read its output."""
    if stack:
        stack.gate = stack.gate.index_select(0, keep)
    return torch.zeros_like(hidden).index_copy(1, keep, mlp(hidden.index_select(1, keep)))


def _recomputing(model: LanguageModel, gate: Tensor) -> Any:
    @contextmanager
    def as_in_the_forward_pass() -> Iterator[None]:
        model.adapter.gate = gate
        with own_attention(model.network) if model.packable else nullcontext():
            yield

    recompute = partial(
        checkpoint, use_reentrant=False, context_fn=lambda: (nullcontext(), as_in_the_forward_pass())
    )
    return _wrapped(model.layers[model.frozen_layers : -1], recompute)


def _compiling(model: LanguageModel, gate: Tensor) -> Any:
    """The last layer stays as it is, since it gains more from running its MLP on fewer tokens."""

    def run(forward: Any, *arguments: Any, **options: Any) -> Tensor:
        return compiled_layer(forward.__self__, gate, *arguments, **options)

    return _wrapped(model.layers[model.frozen_layers : -1], run)


def _route(model: LanguageModel, segments: Sequence[Segment], padding: int) -> Tensor:
    """Give each segment's tokens to its adapter, and return the gate."""
    owners = [segment.adapter for segment in segments if segment.adapter]
    # A compiled graph is made for one total rank, so there the adapters that own no token stay in.
    adapters = list(model.adapter.adapters if model.is_compiled else dict.fromkeys(owners))
    by_token = np.repeat(list(map(adapters.index, owners)), [len(segment.nodes) for segment in segments])
    gates = model.tensor(AdapterStack.gates(adapters)).to(model.dtype)
    gate = gates.index_select(0, model.tensor(np.pad(by_token, (0, padding), "edge")))
    model.adapter.route(adapters, gate)
    return gate


def _layout(
    model: LanguageModel,
    segments: Sequence[Segment],
    after: PrefixKVCache | None,
    into: PrefixKVCache | None,
) -> tuple[Blocks, int]:
    """Return the blocks of a pass, and the number of tokens that pad it."""
    depths, ends, count = [], [], 0
    for segment in segments:
        nodes = np.append(after.nodes, segment.nodes) if after else segment.nodes
        depths.append(segment.trie.depths[nodes])
        ends.append(count + np.searchsorted(nodes, segment.trie.ends[nodes]))
        count += len(nodes)
    # A compiled graph is made for one size of block, so there the whole tries decide it.
    reach = [segment.trie.depths for segment in segments] if model.is_compiled else depths
    deepest = int(max(map(np.max, reach)))
    size = max(model.block_size, 2 ** (deepest // _BLOCKS_A_PATH).bit_length())
    tokens = sum(len(segment.nodes) for segment in segments)
    padding = round_up(tokens, size if model.is_compiled else _TOKEN_STEP) - tokens
    depths.append(np.zeros(padding, dtype=np.int64))  # each is a trie of its own
    ends.append(count + 1 + np.arange(padding))
    shape = np.concatenate(depths), np.concatenate(ends), size
    return Blocks(*shape, model.attention_kinds, model.dtype, model.tensor, after, into), padding


def logits_of(
    model: LanguageModel, tokens: Tensor, positions: Tensor, layout: Blocks | DecodeKVCache, keep: Any
) -> Tensor:
    """Return [batch, kept positions, vocabulary], for a model that can be packed."""
    unused = torch.zeros(1, 1, 1, 1, dtype=model.dtype, device=model.device)  # or Transformers builds a mask
    with own_attention(model.network):
        return model.network(
            input_ids=tokens,
            position_ids=positions,
            attention_mask=unused,
            layout=layout,
            use_cache=False,
            logits_to_keep=keep,
        ).logits


def forward(
    model: LanguageModel,
    segments: Sequence[Segment],
    keep: np.ndarray,
    after: PrefixKVCache | None = None,
    into: PrefixKVCache | None = None,
) -> Tensor:
    """Run the network on the segments' nodes end to end, and its head on the positions `keep`.

    A single segment may go on from the cache `after`, or leave its keys and values `into` one. A model that
    cannot be packed takes one segment, which is one sequence.
    """
    layout, padding = _layout(model, segments, after, into) if model.packable else (None, 0)
    by_node = np.hstack([[part.trie.tokens[part.nodes], part.trie.depths[part.nodes]] for part in segments])
    tokens, depths = (model.tensor(row[None]) for row in np.pad(by_node, ((0, 0), (0, padding))))
    kept, stack = model.tensor(keep), model.adapter if segments[0].adapter else None
    with ExitStack() as contexts:
        states = [
            part.frozen_states[model.tensor(part.nodes)]
            for part in segments
            if part.frozen_states is not None
        ]
        if len(states) == len(segments):
            hidden = functional.pad(torch.cat(states), (0, 0, 0, padding))[None]
            contexts.enter_context(bypassed(model.layers[: model.frozen_layers], hidden))
        if stack:
            gate = _route(model, segments, padding)
            if model.is_compiled:
                contexts.enter_context(_compiling(model, gate))
            elif model.gradient_checkpointing:
                contexts.enter_context(_recomputing(model, gate))
        if layout:
            if model.has_dense_layers:
                contexts.enter_context(_wrapped([model.layers[-1].mlp], partial(_only_at, kept, stack)))
            logits = logits_of(model, tokens, depths, layout, kept)[0]
        else:
            logits = model.network(input_ids=tokens, use_cache=False, logits_to_keep=kept).logits[0]
    return logits if len(logits) == len(keep) else logits[kept]
