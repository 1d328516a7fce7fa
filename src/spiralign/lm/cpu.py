"""Every private or process-wide trick for speed on a CPU. None changes a result beyond rounding."""

import ctypes
import mmap
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
lazy import numba

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h
_MADV_HUGEPAGE = 14  # from Linux's mman.h
_HUGE_HEAP_BYTES = 2**32  # of address space, which takes no memory until it is used
_KEPT_KERNELS = "256"  # oneDNN keeps a kernel of about 1 MB for each shape of product that it has seen


def has_bfloat16() -> bool:
    """Whether the processor has instructions for bfloat16. Without them it is far slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()


def limit_kernel_caches() -> None:
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, _KEPT_KERNELS)


def share_threads_with_numba() -> int:
    """Have Numba use as many threads as PyTorch, and return that number.

    On Linux both use the same pool of OpenMP's threads, whose size Numba sets when it first starts them.
    """
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    return threads


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """Grow the heap by a stretch that Linux may back with huge pages, which take far fewer page faults."""
    libc.malloc.restype, size = ctypes.c_void_p, ctypes.c_size_t(_HUGE_HEAP_BYTES)
    if start := libc.malloc(size):
        libc.madvise(ctypes.c_void_p(start - start % mmap.PAGESIZE), size, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Stop glibc from handing activations back to the system after each pass, to fault them in again.

    Afterwards the free memory is handed back, and the limits are those that glibc grows to by itself.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    libc.mallopt(_M_MMAP_MAX, 0)
    _ask_for_huge_pages(libc)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_MMAP_MAX, 2**16)
        libc.malloc_trim(0)


def _prefers_onednn(weight: Tensor) -> bool:
    """PyTorch gives float32 products to MKL, which leaves AMD's AVX-512 unused. With only AVX2, MKL wins."""
    is_float32_on_cpu = weight.is_cpu and weight.dtype == torch.float32
    return is_float32_on_cpu and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def fastest_linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """Return `inputs @ weight.T`, without a gradient, from the library that is faster here."""
    return _onednn_linear(inputs, weight) if _prefers_onednn(weight) else inputs @ weight.T


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        return _onednn_linear(grads[0], ctx.weight.T), None, None


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        product = _FrozenProduct.apply if input.requires_grad else _onednn_linear
        return product(input, self.weight, self.bias)


def patch_linear_layers(network: nn.Module) -> None:
    """Send the products of a frozen network's linear layers to oneDNN, where that is faster."""
    for module in network.modules():
        if type(module) is nn.Linear and _prefers_onednn(module.weight):
            module.__class__ = _OneDnnLinear
