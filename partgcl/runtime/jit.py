"""Compiles performance-critical loops with Numba."""

from collections.abc import Callable
from typing import Any

import numba


def jit_compile(function: Callable[..., Any], *, nogil: bool = False) -> Any:
    """Compile ``function`` on its first call. It runs on the calling thread, so it is fork-safe, and holds the GIL.

    Numba caches the compiled code next to the source file, or else in the user's cache directory. If neither is
    writable, as in a read-only container, ``cache=True`` raises ``RuntimeError``; each process then recompiles.
    """
    try:
        return numba.njit(cache=True, nogil=nogil)(function)
    except RuntimeError:
        return numba.njit(nogil=nogil)(function)


def jit_compile_nogil(function: Callable[..., Any]) -> Any:
    """Like ``jit_compile``, but release the GIL, for a function whose concurrent calls share no scratch memory."""
    return jit_compile(function, nogil=True)
