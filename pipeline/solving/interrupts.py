"""Let Ctrl-C stop a native solver that was called from the user's own process.

Python handles a signal only between its own instructions, and most solvers cannot be told to stop. So a solver that may
take long runs in a forked child, which can be killed. A small problem is not worth the few milliseconds of a fork. No
fork is needed under `timeout=` or in a trial either, since the whole work is then in a child already.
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
_receives_ctrl_c = ContextVar("receives_ctrl_c", default=False)  # true on the main thread of the user's process


class _Outcome(NamedTuple):
    result: Any
    error: Exception | None
    figures: dict[str, float]


def run_user_call(timeout: float | None, work: Callable[[], T]) -> T:
    """Run the work of a public function under its `timeout`, and note whether Ctrl-C can reach it."""
    if timeout is not None or threading.current_thread() is not threading.main_thread():
        return within(timeout, work)
    token = _receives_ctrl_c.set(True)
    try:
        return work()
    finally:
        _receives_ctrl_c.reset(token)


def is_quick(system: Constraints, cells: int) -> bool:
    """Return whether any solver finishes quickly on these constraints, from a board with this many cells."""
    return cells <= _MAX_QUICK_CELLS and int(np.count_nonzero(np.bincount(system.variables))) <= _MAX_QUICK_VARIABLES


def run_interruptibly(work: Callable[[], T], in_place: bool, meter: Meter | None = None) -> T:
    """Run `work` in a child if Ctrl-C could not stop it otherwise, unless `in_place` is set.

    Only its result, its exception and what it adds to `meter` are sure to reach the caller.
    """
    if in_place or not _receives_ctrl_c.get():
        return work()
    figures = meter.figures if meter else {}
    outcome = within(math.inf, lambda: _run_in_child(work, figures))
    figures |= outcome.figures
    if outcome.error is not None:
        raise outcome.error
    return outcome.result


def run_uninterrupted(work: Callable[[], T]) -> T:
    """Run `work`, and delay any Ctrl-C until it is done. Long work also needs `run_interruptibly` around this.

    The work must cover a python-sat solver's whole life. On the main thread, that library catches the signal itself and
    jumps out of the search, which can hang the process. A solver that is interrupted while being deleted is freed
    twice.
    """
    return on_new_thread(work) if _receives_ctrl_c.get() else work()


def _run_in_child(work: Callable[[], object], figures: dict[str, float]) -> _Outcome:
    """Run `work`, and return its outcome in a form that can be pickled."""
    _receives_ctrl_c.set(False)
    try:
        return _Outcome(work(), None, figures)
    except Exception as error:
        error.add_note("In the solver's process:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())
        try:
            return _Outcome(None, pickle.loads(pickle.dumps(error)), figures)
        except Exception:
            raise error from None  # to be reported as a crash
