"""A small process that stands between a parent and its child, so that nothing which the child starts is ever left.

The child, or *ward*, may be deep in a native solver or be killed at any moment, so it cannot tidy up. Neither can a
parent that is killed. The warden only waits:

    parent ── warden ── ward ── a solver ── its helpers

On Linux every orphan below it becomes its own child, even one in a session of its own. When the ward ends, or the
parent does or asks for it, the warden kills its children until it has none, and then ends just as the ward did.

Invariant: it signals only its own children, and only before it has waited for them. So no id can be somebody else's.
"""

import os
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NoReturn

from pipeline.base.isolation.family import children_of

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_ORDERS_TO_END = {signal.SIGTERM, signal.SIGHUP}
_AWAITED = {signal.SIGCHLD, *_ORDERS_TO_END}


@contextmanager
def signals_held() -> Iterator[None]:
    """Around the fork of a warden, which must miss no order. They stay held in the warden."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about NumPy's idle threads
        return os.fork()


def dismiss(warden: int) -> None:
    """Have it end everything, even if it has been suspended."""
    os.kill(warden, signal.SIGTERM)
    os.kill(warden, signal.SIGCONT)


def become_ward(parent: int, let_go: Callable[[], None], tidy_up: Callable[[], None]) -> None:
    """Fork, and return only in the ward.

    This one is its warden: it calls `let_go` to close the ward's files, and `tidy_up` once all below it have ended.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _depend_on(parent, signal.SIGTERM)
    warden = os.getpid()
    if ward := fork():
        let_go()
        _watch(ward, tidy_up)
    _depend_on(warden, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)


@cache
def prctl() -> Any:
    """None except on Linux. A parent that calls this first spares each fork the import."""
    import ctypes

    return getattr(ctypes.CDLL(None), "prctl", None)


def _depend_on(parent: int, at_its_end: signal.Signals) -> None:
    """Also adopt the orphans below: the ward does so that their time counts as its own."""
    if prctl() is not None:
        prctl()(_PR_SET_PDEATHSIG, at_its_end)
        prctl()(_PR_SET_CHILD_SUBREAPER, 1)
    if os.getppid() != parent:
        os._exit(1)


def _watch(ward: int, tidy_up: Callable[[], None]) -> NoReturn:
    ended, status = 0, 0
    while not ended:
        if signal.sigwait(_AWAITED) in _ORDERS_TO_END:
            os.kill(ward, signal.SIGKILL)
        ended, status = os.waitpid(ward, os.WNOHANG)
    _end_orphans()
    tidy_up()
    if os.WIFSIGNALED(status):
        fatal = os.WTERMSIG(status)
        with suppress(OSError):  # SIGKILL has no handler to take away
            signal.signal(fatal, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {fatal})
        os.kill(os.getpid(), fatal)
    os._exit(os.WEXITSTATUS(status))


def _end_orphans() -> None:
    """The children of each come to us as it dies. One that has become another user's is out of our reach."""
    while killed := list(filter(_kill, children_of(os.getpid()))):
        for orphan in killed:
            os.waitpid(orphan, 0)


def _kill(child: int) -> bool:
    with suppress(PermissionError):
        os.kill(child, signal.SIGKILL)
        return True
    return False
