"""Attention over a trie, at about the cost of its paths.

The nodes are cut into blocks in depth-first order. A node's ancestors are then either in its own
block or ancestors of the block's first node, so each block attends to a short list of keys.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface

from spiralign.lm.trie import Trie

_NAME = "spiralign_trie"
_BLOCK = {"cpu": 64, "cuda": 1024}  # nodes; a GPU pays for each call, and hardly for masked keys


class Blocks:
    """Which keys each block of a pack reads, and the masks over them."""

    def __init__(self, trie: Trie, nodes: np.ndarray, dtype: torch.dtype, device: torch.device) -> None:
        # Longer paths get larger blocks, since every block copies its ancestors' keys.
        size = max(_BLOCK[device.type], int(trie.depths[nodes].max()) // 4)
        queries = np.array_split(np.arange(len(nodes)), -(-len(nodes) // size))
        keys = [np.append(np.flatnonzero(trie.sees(nodes[own[0]], nodes[: own[0]])), own) for own in queries]
        self.query_counts, self.key_counts = [*map(len, queries)], [*map(len, keys)]
        self.keys = torch.as_tensor(np.concatenate(keys), device=device)
        self._pairs = [(nodes[own, None], nodes[read]) for own, read in zip(queries, keys, strict=True)]
        self._masks: dict[int | None, list[Tensor]] = {}
        self._trie, self._dtype = trie, dtype

    def _mask(self, queries: np.ndarray, keys: np.ndarray, window: int | None) -> Tensor:
        visible = self._trie.sees(queries, keys)
        if window is not None:
            visible &= self._trie.depths[queries] - self._trie.depths[keys] < window
        mask = torch.where(torch.as_tensor(visible), 0.0, torch.finfo(self._dtype).min)
        return mask.to(self.keys.device, self._dtype)[None, None]

    def masks(self, window: int | None) -> list[Tensor]:
        """For each block, additive, [1, 1, queries, keys]. A sliding window is measured along the path."""
        if window not in self._masks:
            self._masks[window] = [self._mask(queries, keys, window) for queries, keys in self._pairs]
        return self._masks[window]


def _window(module: Any) -> int | None:
    layer_types = getattr(module.config, "layer_types", None)
    if layer_types and layer_types[module.layer_idx] != "sliding_attention":
        return None
    return getattr(module.config, "sliding_window", None)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Tensor,
    *,
    blocks: Blocks,
    **options: Any,
) -> tuple[Tensor, None]:
    """Transformers' attention interface: [1, heads, nodes, width] in, [1, nodes, heads, width] out."""
    # Cutting and gathering whole rows, in the layout that the projections gave, makes the copies contiguous.
    queries = query.transpose(1, 2).split(blocks.query_counts, 1)
    keys, values = (
        states.transpose(1, 2).index_select(1, blocks.keys).split(blocks.key_counts, 1)
        for states in (key, value)
    )
    outputs = []
    for *rows, mask in zip(queries, keys, values, blocks.masks(_window(module)), strict=True):
        query, key, value = (part.transpose(1, 2) for part in rows)
        if options.get("softcap") is None and options.get("s_aux") is None:
            output = functional.scaled_dot_product_attention(
                query, key, value, mask, scale=options.get("scaling"), enable_gqa=True
            ).transpose(1, 2)
        else:  # capped scores and attention sinks exist only in the architecture's own code
            eager = sys.modules[type(module).__module__].eager_attention_forward
            output, _ = eager(module, query, key, value, mask, **options)
        outputs.append(output)
    return torch.cat(outputs, 1), None


@contextmanager
def trie_attention(network: Any) -> Iterator[None]:
    """Within this block, `network` takes `blocks=` and attends along the trie."""
    AttentionInterface.register(_NAME, _attend)
    own = network.config._attn_implementation
    network.config._attn_implementation = _NAME
    try:
        yield
    finally:
        network.config._attn_implementation = own
