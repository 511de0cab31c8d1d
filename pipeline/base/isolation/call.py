"""One call in a child process, under a time limit."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from pipeline.base.errors import InputError, SweeplabError
from pipeline.base.isolation.channel import Channel
from pipeline.base.isolation.child import Child
from pipeline.base.isolation.signals import interrupt_put_off
from pipeline.base.isolation.stops import Stopped, error_of, past_time, stop_of_error

T = TypeVar("T")

_LIVENESS_POLL_S = 0.1
_STDERR = 2


class _Reply(NamedTuple):
    result: Any
    error: SweeplabError | Stopped | None


def within(timeout: float | None, work: Callable[[], T]) -> T:
    """`work()` as `timeout=` promises it: in this process if that is None, and with only our own errors if not."""
    if timeout is None:
        return work()
    if not timeout > 0:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout}")
    try:
        return isolated(timeout, work)
    except Stopped as stopped:
        raise error_of(stopped.stop) from None


def isolated(seconds: float, work: Callable[[], T]) -> T:
    """`work()` in a fork. An error that it raises on purpose is raised here, and any other end as `Stopped`."""
    replies: list[_Reply] = []
    # Ctrl-C is let in at one place. Elsewhere it could orphan the child, or be swallowed by Python's hooks on a fork.
    with interrupt_put_off() as let_interrupt_through:
        child = Child.forked(lambda channel: _answer(work, channel))
        deadline = time.monotonic() + seconds
        try:
            while not replies and child.alive and (left := deadline - time.monotonic()) > 0:
                replies = child.receive(min(left, _LIVENESS_POLL_S))
                let_interrupt_through()
        finally:
            child.stop()
    if not replies:
        raise Stopped(past_time(seconds) if child.alive else child.cause_of_death())
    with suppress(OSError):
        os.write(_STDERR, child.output.encode())  # notes, and what some solvers print
    (reply,) = replies
    if reply.error is not None:
        raise reply.error
    return reply.result


def _answer(work: Callable[[], object], channel: Channel) -> None:
    try:
        channel.send(_Reply(work(), None))
    except SweeplabError as error:
        channel.send(_Reply(None, error))
    except Exception as error:
        channel.send(_Reply(None, Stopped(stop_of_error(error))))
