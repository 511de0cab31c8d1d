"""Loops that Numba turns into machine code, and the random numbers that they draw.

A circuit must get the same board on every machine. So the kernels use whole numbers, and of floating point only what
IEEE 754 defines to the last bit. They are plain Python too: with NUMBA_DISABLE_JIT=1 they give the same boards, slowly.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from pipeline.core.arrays import Ints

Function = TypeVar("Function", bound=Callable[..., Any])

_HERE = Path(__file__).parent
_MULTIPLIER, _MODULUS = 48271, 2**31 - 1  # of Park and Miller's generator, whose products fit in 64 bits
_VERSION = hashlib.sha256(
    b"".join([numba.__version__.encode(), *(path.read_bytes() for path in sorted(_HERE.glob("*.py")))])
).hexdigest()[:16]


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
    """Compiled on its first call, and kept on disk if there is a place for it.

    Numba does not notice that a callee in another file has changed. It names its cache files after the function, in
    whichever folder it can write to, so the name includes a digest of this whole package.
    """
    function.__qualname__ += f"_{_VERSION}"
    compiled = numba.njit(function, error_model="numpy")
    with suppress(RuntimeError):  # no folder can be written
        compiled._cache = _OptionalCache(function)  # `cache=True` would set this to a plain FunctionCache
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """One that only kernels call. It allocates nothing, which spares counting the references to its arrays."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", **options))


def new_dice(seed: int) -> Ints:
    return np.array([pow(_MULTIPLIER, 1 + 1_000_003 * seed, _MODULUS)], np.int64)


@inner
def roll(dice: Ints, sides: int) -> int:
    """A number from 0 to `sides` - 1."""
    dice[0] = dice[0] * _MULTIPLIER % _MODULUS
    return dice[0] * sides >> 31
