"""How Numba compiles kernels, and where it keeps the machine code."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

type Kernel = Callable[..., None]

# Counting references (_nrt) slows slices down, and threads would contend for the counts.
_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz", "nnan", "ninf"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

jit = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
"""Compiles a function that only compiled code calls, and copies it into its callers."""
subroutine = njit(no_cpython_wrapper=True, **_OPTIONS | {"_nrt": True})
"""Compiles a larger one, which is not copied. It may make and return arrays."""


class _KernelCache(FunctionCache):
    """Numba's cache on disk, for a function that calls those of `simd` and of the files beside its own."""

    def _index_key(self, *arguments: Any) -> Any:
        """Add every file to the key, since Numba itself watches only the file that defines the function."""
        here, beside = Path(__file__), Path(inspect.getfile(self._py_func)).parent.glob("*.py")
        sources = b"".join(path.read_bytes() for path in (here, here.with_name("simd.py"), *sorted(beside)))
        return *super()._index_key(*arguments), sha256(sources).hexdigest()


class _QuickKernelCache(_KernelCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load machine code without importing Numba's library and SciPy, or starting its allocator."""
        with suppress(AttributeError, OSError):  # the method is Numba's own, and may go in another version
            return self._load_overload(signature, context)
        return super().load_overload(signature, context)


def _cached(function: Kernel, cache: type[FunctionCache], **options: bool) -> Kernel:
    compiled = njit(nogil=True, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):
        compiled._cache = cache(function)
    return compiled


def cached_kernel(function: Kernel) -> Kernel:
    """Compile `function` for calls from Python, and cache the machine code if a folder is writable."""
    return _cached(function, _QuickKernelCache)


def parallel_kernel(function: Kernel) -> Kernel:
    """Like `cached_kernel`, for a function that may call subroutines, and whose `prange` runs on threads."""
    return _cached(function, _KernelCache, parallel=True)
