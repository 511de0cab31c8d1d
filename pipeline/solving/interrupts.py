"""Lets Ctrl-C stop a native solver that was called from the user's own process.

Python sees a signal only between its own instructions, and most of our solvers cannot be told to stop. So one that may
take long runs in a fork, which can be killed. A small problem is not worth the few milliseconds of that. Nor is a fork
needed under `timeout=` or in a trial, where the whole work is in a child already.
"""

import math
import pickle
import threading
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pipeline.model.constraints import Constraints
from pipeline.process.child import on_new_thread, within
from pipeline.solving.meter import Meter

T = TypeVar("T")

_MAX_QUICK_VARIABLES = 64
_MAX_QUICK_CELLS = 10**5
_is_exposed = ContextVar("is_exposed", default=False)  # to the user's Ctrl-C


class _Outcome(NamedTuple):
    result: Any
    error: Exception | None
    figures: dict[str, float]


def run_user_call(timeout: float | None, work: Callable[[], T]) -> T:
    """`work()` for a public function that takes `timeout=`."""
    if timeout is not None or threading.current_thread() is not threading.main_thread():
        return within(timeout, work)
    token = _is_exposed.set(True)
    try:
        return work()
    finally:
        _is_exposed.reset(token)


def is_quick(system: Constraints, cells: int) -> bool:
    """Whether any solver is soon done with these constraints, of a board of so many cells."""
    return cells <= _MAX_QUICK_CELLS and int(np.count_nonzero(np.bincount(system.variables))) <= _MAX_QUICK_VARIABLES


def run_interruptibly(work: Callable[[], T], in_place: bool, meter: Meter | None = None) -> T:
    """`work()`. Of its effects, only its result, its error and what it adds to `meter` are sure to last."""
    if in_place or not _is_exposed.get():
        return work()
    figures = meter.figures if meter else {}
    outcome = within(math.inf, lambda: _outcome_of(work, figures))
    figures |= outcome.figures
    if outcome.error is not None:
        raise outcome.error
    return outcome.result


def run_uninterrupted(quick_work: Callable[[], T]) -> T:
    """`quick_work()`, with any Ctrl-C put off until it is done.

    It must cover a python-sat solver's whole life. On the main thread, that library catches the signal itself and jumps
    out of the search, which can hang the process. And one that is interrupted as it is deleted is freed twice.
    """
    return on_new_thread(quick_work) if _is_exposed.get() else quick_work()


def _outcome_of(work: Callable[[], object], figures: dict[str, float]) -> _Outcome:
    _is_exposed.set(False)
    try:
        return _Outcome(work(), None, figures)
    except Exception as error:
        error.add_note("In the solver's process:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
        try:
            return _Outcome(None, pickle.loads(pickle.dumps(error)), figures)
        except Exception:
            raise error from None  # to be reported as a crash
