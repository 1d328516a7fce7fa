"""Fusing the elementwise work of training with `torch.compile`, where that pays and a compiler exists."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from spiralign.lm.attention import Blocks
from spiralign.lm.head import exponentiate

# Floating-point operations of training, beyond which the time saved exceeds that of compiling.
_WORTH_COMPILING = {"cuda": 2e16, "cpu": 3e14}


@cache
def has_compiler(device_type: str) -> bool:
    """Whether `torch.compile` works here. It needs a C++ compiler, or on a GPU Triton and a C compiler."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device_type))
    except Exception:  # each missing part fails in its own way
        return False
    return True


def pays_to_compile(device: torch.device, operations: float) -> bool:
    """Whether training that takes this many floating-point operations ends sooner if it is compiled."""
    return operations >= _WORTH_COMPILING.get(device.type, float("inf")) and has_compiler(device.type)


def _vary(tensor: Tensor, *dimensions: int) -> None:
    """Have one compiled graph serve all sizes of these dimensions."""
    for dimension in dimensions:
        torch._dynamo.maybe_mark_dynamic(tensor, dimension)


def _run_layer(layer: nn.Module, *arguments: Any, **options: Any) -> Tensor:
    return type(layer).forward(layer, *arguments, **options)


@cache
def _compiled(function: Callable[..., Any], is_on_cpu: bool) -> Callable[..., Any]:
    # This exponential is right to 6 digits, and only half precision is compiled on a CPU.
    return torch.compile(function, options={"cpp.vec_exp_u20": True} if is_on_cpu else None)


def compiled_layer(layer: nn.Module, gate: Tensor, hidden: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """Run a decoder layer on a pass's tokens. All layers that are alike share one compiled graph."""
    if not hidden.requires_grad:  # or the first layer would need a graph of its own
        hidden = hidden.detach().requires_grad_()
    layout: Blocks = options["layout"]
    for by_token in (hidden, options["position_ids"], *options["position_embeddings"]):
        _vary(by_token, 1)
    for by_row in (gate, *layout.indices):
        _vary(by_row, 0)
    _vary(layout.query_table, 1)
    _vary(layout.key_table, 1, 2)
    for mask in layout.masks.values():
        _vary(mask, 0, 3)
    return _compiled(_run_layer, hidden.is_cpu)(layer, hidden, *arguments, **options)


def compiled_exponentiate(logits: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    _vary(logits, 0)
    return _compiled(exponentiate, logits.is_cpu)(logits, dtype)


@contextmanager
def falling_back_to_eager() -> Iterator[None]:
    """Within this block, code that the compiler cannot handle runs as it is."""
    with (
        torch._dynamo.config.patch(suppress_errors=True, recompile_limit=32),
        # An error in a backward pass that was compiled only when first needed could not be caught.
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
    ):
        yield
