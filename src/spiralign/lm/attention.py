"""Attention over tries, at about the cost of their paths, and over replies that grow from their leaves.

The nodes are cut into blocks in depth-first order. A node's ancestors are then either in its own block or
ancestors of the block's first node, so each block attends to a short list of keys. These lists are padded to
one width, and the blocks become the batch of a single attention call.
"""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface

from spiralign.lm.cpu_attention.torch_operator import cpu_attention, suits_cpu_attention

_NAME = "spiralign_trie"
_KEY_STEP = 16  # widths are multiples of this, which CUDA's kernel needs of a mask

Part = tuple[Tensor, Tensor, Tensor, Tensor]
"""Queries, keys and values as [batch, heads, positions, width], and their additive mask."""


class AttentionKind(NamedTuple):
    window: int | None
    """How far back along its path a token sees, if that is limited."""
    group: int
    """The query heads that share a key head."""


def mark_attention_kinds(layers: Collection[nn.Module]) -> set[AttentionKind]:
    """Give each attention module its `attention_kind`, and return the kinds that occur."""
    kinds = set()
    module: Any
    for module in (module for layer in layers for module in layer.modules()):
        if hasattr(module, "config") and hasattr(module, "layer_idx"):
            layer_types = getattr(module.config, "layer_types", None)
            slides = not layer_types or layer_types[module.layer_idx] == "sliding_attention"
            window = getattr(module.config, "sliding_window", None) if slides else None
            kinds.add(kind := AttentionKind(window, getattr(module, "num_key_value_groups", 1)))
            module.attention_kind = tuple(kind)  # the compiler takes a plain tuple as a constant
    return kinds


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min / 2)


@dataclass(frozen=True)
class PrefixKVCache:
    """Nodes that have been through the network, with each attention module's keys and values for them."""

    nodes: np.ndarray
    states: dict[nn.Module, tuple[Tensor, ...]] = field(default_factory=dict)  # [nodes, heads, width]


class _Gather(torch.autograd.Function):
    """rows[index]. Its gradient adds in float32 and in a fixed order, unlike that of indexing on a GPU."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, readers: Tensor, first_readers: Tensor) -> Tensor:
        ctx.save_for_backward(readers, first_readers)
        return rows.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        readers, first_readers = ctx.saved_tensors
        return functional.embedding_bag(readers, grads[0], first_readers, mode="sum"), None, None, None


class Blocks:
    """Which keys each block of a pass reads, and the masks over them."""

    def __init__(
        self,
        depths: np.ndarray,
        ends: np.ndarray,
        size: int,
        kinds: Collection[AttentionKind],
        dtype: torch.dtype,
        to_device: Callable[[np.ndarray], Tensor],
        after: PrefixKVCache | None = None,
        into: PrefixKVCache | None = None,
    ) -> None:
        """Node n's descendants are those in (n, ends[n]). A block has `size` nodes.

        The first nodes are those of the cache `after`. The others' keys and values are kept `into` another.
        """
        self.size, self._after, self._into = size, after, into
        self._kinds, self.dtype = kinds, dtype
        cached, nodes = len(after.nodes) if after else 0, np.arange(len(depths))
        firsts = nodes[cached::size]
        # A node is read by every block from its own to that of its last descendant.
        own_block = (nodes - cached).clip(0) // size
        reader_counts = (ends - 1 - cached) // size - own_block + 1
        first_readers = reader_counts.cumsum() - reader_counts
        node = nodes.repeat(reader_counts)
        block = own_block[node] + np.arange(len(node)) - first_readers[node]
        # A block's keys are the ancestors of its first node, by depth, and then its own nodes.
        first = firsts[block]
        place = np.where(node < first, depths[node], depths[first] + node - first)
        width = round_up(int(place.max()) + 1, _KEY_STEP)
        readers = block * width + place
        table = np.zeros((3, len(firsts) * width), dtype=np.int64)  # an end of 0 hides a place from all
        table[:, readers] = node, ends[node], depths[node]
        self.key_table = to_device(table.reshape(3, -1, width))
        """[3, blocks, keys]: each key's node, the end of its descendants, and its depth."""
        self.indices = [self.key_table[0].flatten().clone(), to_device(readers), to_device(first_readers)]

        # The last block is filled with copies of its last query, since one that saw no key could give NaN.
        missing = (cached - len(nodes)) % size
        padded = np.pad(np.stack([nodes, depths])[:, cached:], ((0, 0), (0, missing)), "edge")
        self.query_table = to_device(padded.reshape(2, -1, size))
        """[2, blocks, size]: each query's node and depth."""

    @cached_property
    def masks(self) -> dict[tuple, Tensor]:
        """By kind: [blocks, 1, size * group, keys]."""
        keys, key_ends, key_depths = self.key_table[:, :, None]
        queries, query_depths = self.query_table[..., None]
        on_path, masks = (keys <= queries) & (queries < key_ends), {}
        for window, group in self._kinds:
            visible = on_path if window is None else on_path & (query_depths - key_depths < window)
            mask = _additive(visible, self.dtype)[:, :, None].expand(-1, -1, group, -1)
            masks[window, group] = mask.flatten(1, 2)[:, None].contiguous()
        return masks

    def by_node(self, module: Any, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        """Return the queries of whole blocks and all their keys and values, as [nodes, heads, width]."""
        query, key, value = (part.transpose(1, 2).squeeze(0).to(self.dtype) for part in (query, key, value))
        states: tuple[Tensor, ...] = key, value
        if self._into:
            self._into.states[module] = tuple(state[: len(self._into.nodes)] for state in states)
        if self._after:
            states = tuple(torch.cat(both) for both in zip(self._after.states[module], states, strict=True))
        if missing := self.query_table.shape[1] * self.size - query.shape[0]:
            query = functional.pad(query, (0, 0, 0, 0, 0, missing))
        return query, *states

    def arrange(self, module: Any, query: Tensor, key: Tensor, value: Tensor) -> Part:
        """Turn one sequence of nodes into a batch of blocks."""
        mask = self.masks[module.attention_kind]
        blocks, width = mask.shape[0], mask.shape[3]
        # Cutting and gathering whole rows, in the layout that the projections gave, makes contiguous copies.
        query, *states = self.by_node(module, query, key, value)
        keys, values = (
            _Gather.apply(state.flatten(1), *self.indices).view(blocks, width, *state.shape[1:])
            for state in states
        )
        queries = query.unflatten(0, (blocks, self.size))
        return queries.transpose(1, 2), keys.transpose(1, 2), values.transpose(1, 2), mask


class DecodeKVCache:
    """The keys and values of replies in flight, a row each, with room left for the tokens to come."""

    def __init__(self, prompts: PrefixKVCache, paths: Tensor, room: int, dtype: torch.dtype) -> None:
        """`paths` [replies, longest prompt] holds each reply's nodes in `prompts`, after padding of -1."""
        self._length, self._padding = paths.shape[1], (paths < 0).sum(1, keepdim=True)
        self._dtype = dtype
        self._masks: dict[int | None, Tensor] = {}
        self._states: dict[nn.Module, list[Tensor]] = {}
        # The places to come begin as copies of a node, since masked values must still be finite.
        paths = functional.pad(paths, (0, round_up(self._length + room, _KEY_STEP) - self._length))
        while prompts.states:
            module, states = prompts.states.popitem()
            self._states[module] = [state.to(dtype)[paths].transpose(1, 2).contiguous() for state in states]

    def keep(self, sources: Tensor, targets: Tensor, count: int) -> None:
        """Move the rows `sources` into the rows `targets`, and go on with the first `count` rows."""
        if len(sources):
            for buffer in (buffer for buffers in self._states.values() for buffer in buffers):
                buffer[targets] = buffer[sources]
            self._padding[targets] = self._padding[sources]
        self._padding = self._padding[:count]

    def advance(self) -> Tensor:
        """Make room for one more token in each row, and return those tokens' positions [rows, 1]."""
        self._length += 1
        self._masks.clear()
        return self._length - 1 - self._padding

    def arrange(self, module: Any, query: Tensor, key: Tensor, value: Tensor) -> Part:
        """Store the new keys and values, and return all that the new tokens see."""
        window, _ = module.attention_kind
        first = max(0, self._length - (window or self._length))
        start, stop = first - first % _KEY_STEP, round_up(self._length, _KEY_STEP)
        if window not in self._masks:
            places = torch.arange(start, stop, device=query.device)
            visible = (places >= self._padding.clamp(min=first)) & (places < self._length)
            self._masks[window] = _additive(visible, self._dtype)[:, None, None]
        keys, values = (buffer[: len(query), :, start:stop] for buffer in self._states[module])
        newest = slice(self._length - 1 - start, self._length - start)
        keys[:, :, newest], values[:, :, newest] = key, value
        return query, keys, values, self._masks[window]


def _is_plain(options: dict[str, Any]) -> bool:
    """Capped scores and attention sinks exist only in the architecture's own code."""
    return options.get("softcap") is None and options.get("s_aux") is None


def _attend_in_batch(module: nn.Module, part: Part, is_decoding: bool, options: dict[str, Any]) -> Tensor:
    """Return [batch, positions, heads, width]."""
    queries, keys, values, mask = part
    group = queries.shape[1] // keys.shape[1]
    if not _is_plain(options):
        eager = sys.modules[type(module).__module__].eager_attention_forward
        return eager(module, queries, keys, values, mask[:, :, ::group], **options)[0]
    # A key head's query heads become rows, since `enable_gqa` with a mask takes CUDA's slow kernel.
    rows = queries.unflatten(1, (-1, group)).transpose(2, 3).flatten(2, 3)
    if rows.is_cpu and not is_decoding:  # where the fused kernel is fastest in float32
        rows, keys, values, mask = (tensor.float() for tensor in (rows, keys, values, mask))
    output = functional.scaled_dot_product_attention(rows, keys, values, mask, scale=options.get("scaling"))
    return output.unflatten(2, (-1, group)).transpose(1, 2).flatten(2, 3)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Tensor,
    *,
    layout: Blocks | DecodeKVCache,
    **options: Any,
) -> tuple[Tensor, None]:
    """Transformers' attention interface: [batch, heads, nodes, width] in, nodes before heads out."""
    if isinstance(layout, Blocks) and _is_plain(options) and suits_cpu_attention(key, value, layout.dtype):
        (window, _), scale = module.attention_kind, options.get("scaling") or query.shape[-1] ** -0.5
        parts = (part.contiguous() for part in layout.by_node(module, query, key, value))
        output = cpu_attention(*parts, layout.query_table, layout.key_table, window, scale)[None]
    else:
        part = layout.arrange(module, query, key, value)
        output = _attend_in_batch(module, part, isinstance(layout, DecodeKVCache), options)
    by_node = output.reshape(query.shape[0], -1, *output.shape[2:])
    if by_node.shape[1] > query.shape[2]:  # the last block was padded
        by_node = by_node[:, : query.shape[2]]
    return by_node.to(query.dtype), None


@contextmanager
def own_attention(network: Any) -> Iterator[None]:
    """Within this block, `network` takes `layout=` and attends as that says."""
    AttentionInterface.register(_NAME, _attend)
    previous = network.config._attn_implementation
    network.config._attn_implementation = _NAME
    try:
        yield
    finally:
        network.config._attn_implementation = previous
