"""Loops that Numba turns into machine code, and the random numbers that they draw.

A circuit must get the same board on every machine. So the kernels use whole numbers, and of floating point only what
IEEE 754 defines to the last bit. They are plain Python too: with NUMBA_DISABLE_JIT=1 they give the same boards, slowly.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from pipeline.base.arrays import Ints

Function = TypeVar("Function", bound=Callable[..., Any])

_HERE = Path(__file__).parent
_MULTIPLIER, _MODULUS = 48271, 2**31 - 1  # of Park and Miller's generator, whose products fit in 64 bits


def _cache_folder() -> str:
    """One for each state of this package: Numba would not see that a kernel's callee in another file has changed."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.py"))))
    return str(Path(numba.config.CACHE_DIR or _HERE / "__pycache__", f"kernels-{digest.hexdigest()[:16]}"))


_CACHE_FOLDER = _cache_folder()


def kernel(function: Function) -> Function:
    """Compiled on its first call, and kept on disk if there is a place for it."""
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        return cast(Function, numba.njit(function, cache=True, error_model="numpy"))
    except RuntimeError:  # no folder can be written
        return cast(Function, numba.njit(function, error_model="numpy"))
    finally:
        numba.config.CACHE_DIR = users_folder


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
