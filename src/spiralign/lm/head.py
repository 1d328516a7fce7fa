"""The output head, multiplied in the weights' precision and accumulated in float32."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from spiralign.lm.cpu import fastest_linear

_CPU_ROWS, _GPU_ROWS = 512, 2048  # whose logits exist at once
_CACHED_LOGITS = 2**19  # for each core of a CPU


def _float32_logits(hidden: Tensor, weight: Tensor) -> Tensor:
    """Return `hidden @ weight.T` unrounded, since half precision is too coarse to rank close options."""
    if weight.is_cuda:
        return torch.mm(hidden, weight.T, out_dtype=torch.float32)
    # Other devices accumulate in float32 too, but then round. A second product recovers what that lost.
    rounded = hidden @ weight.T
    return rounded.float().add_(torch.addmm(rounded, hidden, weight.T, beta=-1))


class _Logits(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor) -> Tensor:
        ctx.weight = weight
        return _float32_logits(hidden, weight)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return grads[0].to(ctx.weight.dtype) @ ctx.weight, None


def _float32_forward(head: nn.Linear, hidden: Tensor) -> Tensor:
    logits = _Logits.apply(hidden.flatten(0, -2), head.weight).unflatten(0, hidden.shape[:-1])
    return logits if head.bias is None else logits + head.bias


def patch_float32_logits(head: Any) -> None:
    """Make a frozen half-precision head give float32 logits."""
    head.forward = _float32_forward.__get__(head)


def exponentiate(logits: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Return each row's largest logit, the exponentials of the logits less that in `dtype`, and their sum."""
    largest = logits.amax(1, keepdim=True)
    # In place, the logits are read from a CPU's cache. A compiler would have to store them again.
    exponentials = (logits - largest if torch.compiler.is_compiling() else logits.sub_(largest)).exp_()
    return largest, exponentials.to(dtype), exponentials.sum(1, keepdim=True, dtype=torch.float32)


def exponentiate_in_cache(logits: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Do as `exponentiate` does, on a CPU for a few rows at a time, which then stay in its cache."""
    if not logits.is_cpu:
        return exponentiate(logits, dtype)
    rows = torch.get_num_threads() * max(1, _CACHED_LOGITS // logits.shape[1])
    largest, _, totals = zip(*(exponentiate(part, dtype) for part in logits.split(rows)), strict=True)
    return torch.cat(largest), logits, torch.cat(totals)


def _logits_less(offsets: Tensor, hidden: Tensor, weight: Tensor) -> tuple[Tensor, Tensor | float]:
    """Return the logits less an offset for each row, and those offsets.

    In half precision the offset is taken off before the product is rounded. The logits near it then keep
    their digits, however large they are. Float32 logits need none.
    """
    if weight.dtype == torch.float32:
        return fastest_linear(hidden, weight), 0.0
    if weight.is_cuda:  # cuBLAS may round a product before it adds to it
        return _float32_logits(hidden, weight), 0.0
    offsets = offsets.to(weight.dtype)
    return torch.addmm(-offsets, hidden, weight.T), offsets.float()


class _LogNormaliser(torch.autograd.Function):
    """logsumexp(hidden @ weight.T). Its gradient is worked out at once, so that no logits are kept."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, likely_logits: Tensor, exponentiate: Callable[..., Any]
    ) -> Tensor:
        normalisers, gradients = [], []
        parts = -(-len(hidden) // (_CPU_ROWS if hidden.is_cpu else _GPU_ROWS))
        for rows, likely in zip(
            hidden.detach().tensor_split(parts), likely_logits.tensor_split(parts), strict=True
        ):
            logits, offsets = _logits_less(likely[:, None], rows, weight)
            largest, exponentials, total = exponentiate(logits, weight.dtype)
            normalisers.append(total.log() + largest + offsets)
            if ctx.needs_input_grad[0]:
                gradients.append(fastest_linear(exponentials, weight.T) / total)
        ctx.gradients = gradients
        return torch.cat(normalisers)[:, 0]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        return torch.cat(ctx.gradients) * grads[0][:, None], None, None, None


def picked_log_probs(
    hidden: Tensor,
    weight: Tensor,
    rows: Tensor,
    tokens: Tensor,
    exponentiate: Callable[..., Any] = exponentiate_in_cache,
) -> Tensor:
    """Return log_softmax(hidden @ weight.T)[rows, tokens] in float32, for a frozen `weight`.

    The picked logits are exact. In half precision a row's normaliser is out by at most about 1 part in 256
    of the log-probability of its likeliest pick, and all of that row's picks share this error.
    """
    picked = (hidden[rows].float() * weight[tokens]).sum(1)
    likeliest = picked.new_zeros(len(hidden)).scatter_reduce_(
        0, rows, picked.detach(), "amax", include_self=False
    )
    return picked - _LogNormaliser.apply(hidden, weight, likeliest, exponentiate)[rows]
