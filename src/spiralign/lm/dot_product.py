"""Scaled dot-product attention, by PyTorch's fused kernel or by plain matrix products, whichever is faster.

The fused kernel for CPUs is fastest in float32. In bfloat16 plain products are faster still, but they keep a
weight for every query and key, so they serve only short lists of keys.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_MOST_KEYS_FOR_PRODUCTS = 512


def attends_by_products(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether plain products are used, so that attention's weights are kept for the backward pass."""
    return device.type == "cpu" and dtype == torch.bfloat16


def _scores(queries: Tensor, keys: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Return the masked scores, up to a shift for each query, which softmax ignores.

    Some models' scores are in the thousands, where bfloat16 is coarse. So each query's score for the first
    key is taken off inside the product, before that is rounded.
    """
    by_head, heads = (queries.flatten(0, 1), keys.flatten(0, 1).mT), queries.shape[:2]
    shifted_mask = mask - scale * (queries * keys[:, :, :1]).sum(3, keepdim=True)
    return torch.baddbmm(shifted_mask.flatten(0, 1), *by_head, alpha=scale).unflatten(0, heads)


class _AttentionByProducts(torch.autograd.Function):
    """Attention over [batch, heads, positions, width]. Autograd would give the keys' gradient transposed."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float
    ) -> Tensor:
        weights = _scores(queries, keys, mask, scale).softmax(3)
        ctx.save_for_backward(queries, keys, values, weights)
        ctx.scale = scale
        return weights @ values

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        queries, keys, values, weights = ctx.saved_tensors
        of_output = grads[0].contiguous()
        of_weights = (of_output * ctx.scale) @ values.mT
        of_scores = torch._softmax_backward_data(of_weights, weights, 3, weights.dtype)
        return of_scores @ keys, of_scores.mT @ queries, weights.mT @ of_output, None, None


def fastest_attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float | None
) -> Tensor:
    """Return PyTorch's `scaled_dot_product_attention` of these arguments, by the way that is faster here."""
    if attends_by_products(queries.device, queries.dtype) and keys.shape[2] <= _MOST_KEYS_FOR_PRODUCTS:
        parts = (part.contiguous() for part in (queries, keys, values))
        return _AttentionByProducts.apply(*parts, mask, scale or queries.shape[-1] ** -0.5)
    if queries.is_cpu:
        queries, keys, values, mask = (part.float() for part in (queries, keys, values, mask))
    return functional.scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
