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


class Blocks:
    """Which keys each block of a pack reads, and the masks over them."""

    def __init__(self, trie: Trie, nodes: np.ndarray, dtype: torch.dtype, device: torch.device) -> None:
        # Longer paths get larger blocks, since every block copies its ancestors' keys.
        self.count = -(-len(nodes) // max(64, int(trie.depths[nodes].max()) // 4))
        self.size = -(-len(nodes) // self.count)
        # The last block is filled up with repeats of the last node, whose outputs are dropped.
        queries = np.minimum(np.arange(self.count * self.size), len(nodes) - 1).reshape(self.count, -1)
        lists = [
            np.union1d(np.flatnonzero(trie.sees(nodes[block[0]], nodes[: block[0]])), block)
            for block in queries
        ]
        keys = np.zeros((self.count, max(map(len, lists))), dtype=np.int64)
        real = np.zeros(keys.shape, dtype=bool)
        for block, listed in enumerate(lists):
            keys[block, : len(listed)], real[block, : len(listed)] = listed, True

        query_nodes, key_nodes = nodes[queries][:, None, :, None], nodes[keys][:, None, None, :]
        self._visible = trie.sees(query_nodes, key_nodes) & real[:, None, None, :]
        self._distance = trie.depths[query_nodes] - trie.depths[key_nodes]
        self._masks: dict[int | None, Tensor] = {}
        self._dtype = dtype
        self.keys = torch.as_tensor(keys.ravel(), device=device)

    def mask(self, window: int | None) -> Tensor:
        """Additive, [blocks, 1, queries, keys]. A sliding window is measured along the path."""
        if window not in self._masks:
            visible = self._visible if window is None else self._visible & (self._distance < window)
            mask = torch.where(torch.as_tensor(visible), 0.0, torch.finfo(self._dtype).min)
            self._masks[window] = mask.to(self.keys.device, self._dtype)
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
    nodes = query.shape[2]
    query = functional.pad(query[0].transpose(0, 1), (0, 0, 0, 0, 0, blocks.count * blocks.size - nodes))
    key, value = (states[0].transpose(0, 1).index_select(0, blocks.keys) for states in (key, value))
    query, key, value = (
        rows.unflatten(0, (blocks.count, -1)).transpose(1, 2) for rows in (query, key, value)
    )
    mask = blocks.mask(_window(module))
    if options.get("softcap") is None and options.get("s_aux") is None:
        output = functional.scaled_dot_product_attention(
            query, key, value, mask, scale=options.get("scaling"), enable_gqa=True
        ).transpose(1, 2)
    else:  # capped scores and attention sinks exist only in the architecture's own code
        eager = sys.modules[type(module).__module__].eager_attention_forward
        output, _ = eager(module, query, key, value, mask, **options)
    return output.flatten(0, 1)[None, :nodes], None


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
