"""The kernel as an operator of PyTorch, which autograd and `torch.compile` can use."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spiralign.lm.cpu import share_threads_with_numba
lazy from spiralign.lm.cpu_attention import kernel

_NO_WINDOW = 2**24  # the kernel holds depths in float32, which counts exactly up to here


def suits_cpu_attention(keys: Tensor, values: Tensor, dtype: torch.dtype) -> bool:
    """Whether the kernel serves heads like these. Its vectors hold up to 16 numbers."""
    return keys.is_cpu and dtype == torch.bfloat16 and keys.shape[-1] % 16 == 0 and keys.shape == values.shape


def _matrix(by_head: Tensor) -> NDArray:
    """Return [nodes * heads, width]. It shares the memory of a tensor that is contiguous."""
    rows = by_head.detach().contiguous().flatten(0, 1)
    return (rows.view(torch.uint16) if rows.dtype == torch.bfloat16 else rows).numpy()


def _plan(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    query_table: Tensor,
    key_table: Tensor,
    window: int | None,
    scale: float,
) -> tuple[kernel.Attention, NDArray]:
    """Return the kernel's arguments, and where the blocks are cut into a share for each thread."""
    by_query, by_key = (
        table.numpy().swapaxes(0, 1).astype(np.float32, "C") for table in (query_table, key_table)
    )
    group = queries.shape[1] // keys.shape[1]
    whole_blocks = query_table[0].numel(), group * keys.shape[1], keys.shape[2]
    if queries.shape != whole_blocks or by_key[:, 0].max() >= len(keys):  # the kernel checks no bounds
        raise RuntimeError("The queries and keys do not match the trie's nodes.")
    call = kernel.Attention(
        _matrix(queries),
        _matrix(keys),
        _matrix(values),
        by_query,
        by_key,
        key_heads=keys.shape[1],
        group=group,
        window=float(window or _NO_WINDOW),
        scale=scale,
    )
    threads = min(share_threads_with_numba(), len(by_key))
    return call, np.arange(threads + 1) * len(by_key) // threads


def _run(function: Callable[..., None], call: kernel.Attention, cuts: NDArray, *arrays: Any) -> None:
    """Run a kernel to its end. Numba drops the error of a thread that could get no memory."""
    is_done = np.zeros(len(cuts) - 1, dtype=bool)
    with suppress(SystemError):  # which is how that error shows on the calling thread
        function(call, cuts, is_done, *arrays)
    if not is_done.all():
        raise torch.OutOfMemoryError("The CPU ran out of memory in attention.")


@torch.library.custom_op("spiralign::cpu_attention", mutates_args=())
def cpu_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    query_table: Tensor,
    key_table: Tensor,
    window: int | None,
    scale: float,
) -> Tensor:
    """Return the attention of [nodes, heads, width] tensors, over the tables of an `attention.Blocks`."""
    output = queries.new_empty(queries.shape)
    _run(
        kernel.forward, *_plan(queries, keys, values, query_table, key_table, window, scale), _matrix(output)
    )
    return output


@torch.library.custom_op("spiralign::cpu_attention_backward", mutates_args=())
def _gradients(
    of_output: Tensor,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    query_table: Tensor,
    key_table: Tensor,
    window: int | None,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    call, cuts = _plan(queries, keys, values, query_table, key_table, window, scale)
    spare_nodes = key_table[0, cuts[:-1]].flatten()
    sums = keys.new_zeros(2, len(keys) + len(spare_nodes), *keys.shape[1:], dtype=torch.float32)
    of_queries = queries.new_empty(queries.shape)
    _run(
        kernel.backward, call, cuts, _matrix(of_output), kernel.Gradients(*map(_matrix, (of_queries, *sums)))
    )
    of_keys, of_values = (
        total[: len(keys)].index_add_(0, spare_nodes, total[len(keys) :]).to(keys.dtype) for total in sums
    )
    return of_queries, of_keys, of_values


def _keep_inputs(ctx: Any, inputs: tuple, output: Tensor) -> None:
    *tensors, ctx.window, ctx.scale = inputs
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, of_output: Tensor) -> tuple[Tensor | None, ...]:
    return *_gradients(of_output, *ctx.saved_tensors, ctx.window, ctx.scale), None, None, None, None


cpu_attention.register_autograd(_backward, setup_context=_keep_inputs)
cpu_attention.register_fake(lambda queries, *_: queries.new_empty(queries.shape))
_gradients.register_fake(lambda _, *inputs: tuple(part.new_empty(part.shape) for part in inputs[:3]))
