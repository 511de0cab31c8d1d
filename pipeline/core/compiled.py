"""Decorators that compile the inner loops with Numba, and the random number generator that those loops use.

Kernels are compiled without fast-math, so that they give the same results on every machine. They are also valid
Python: with NUMBA_DISABLE_JIT=1 they give the same results, slowly. No kernel may be recursive, because Numba crashes
when it loads such a function from its cache. Nor may one use `:=` in a condition, whose type Numba fails to infer.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from pipeline.core.arrays import Ints

Function = TypeVar("Function", bound=Callable[..., Any])

_MULTIPLIER, _MODULUS = 48271, 2**31 - 1  # of Park and Miller's generator, whose products fit in 64 bits


@cache
def _source_digest(folder: Path) -> str:
    sources = [path.read_bytes() for path in (Path(__file__), *sorted(folder.glob("*.py")))]
    return hashlib.sha256(b"".join([numba.__version__.encode(), *sources])).hexdigest()[:16]


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk, except that a full disk or an unreadable file costs only the time to compile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and cache the machine code on disk if some folder is writable.

    Numba's cache does not notice a change to a callee in another file. Its files are named after the function, so we
    put a digest of its whole package into the function's name.
    """
    function.__qualname__ += f"_{_source_digest(Path(function.__code__.co_filename).parent)}"
    compiled = numba.njit(function, error_model="numpy")
    with suppress(RuntimeError):  # no folder can be written
        compiled._cache = _OptionalCache(function)  # `cache=True` would set this to a plain FunctionCache
    return cast(Function, compiled)


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call. It must not allocate, so it can skip reference counting."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", **options))


def new_rng(seed: int) -> Ints:
    """Return the state of a random number generator, as an array that kernels can update."""
    return np.array([pow(_MULTIPLIER, 1 + 1_000_003 * seed, _MODULUS)], np.int64)


@subkernel
def random_below(rng: Ints, limit: int) -> int:
    """Return a number from 0 to `limit` - 1."""
    rng[0] = rng[0] * _MULTIPLIER % _MODULUS
    return rng[0] * limit >> 31
