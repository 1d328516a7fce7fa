"""How Numba compiles the kernel, and where it keeps the machine code."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

# Nothing here allocates, so counting references (_nrt) would only slow the slices down.
_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz", "nnan", "ninf"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

jit = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
"""Compiles a function that only compiled code calls."""


class _KernelCache(FunctionCache):
    """Numba's cache on disk, for a function that calls those of the other files in this package."""

    def _index_key(self, *arguments: Any) -> Any:
        """Add every file to the key, since Numba itself watches only the file that defines the function."""
        sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
        return *super()._index_key(*arguments), sha256(sources).hexdigest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load machine code without importing Numba's library and SciPy, which only compiling needs."""
        with suppress(AttributeError, OSError):  # the method is Numba's own, and may go in another version
            return self._load_overload(signature, context)
        return super().load_overload(signature, context)


def cached_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` for calls from Python, and cache the machine code if a folder is writable."""
    compiled = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled._cache = _KernelCache(function)
    return compiled
