"""One call in a child process, under a time limit."""

import sys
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
Listener = Callable[[Any], None]

_LIVENESS_POLL_S = 0.1


class _Reply(NamedTuple):
    result: Any
    error: SweeplabError | Stopped | None


def check_timeout(timeout: float) -> None:
    if not timeout > 0:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout}")


def within(timeout: float | None, work: Callable[[], T]) -> T:
    """`work()` as `timeout=` promises it: in this process if that is None, and with only our own errors if not."""
    if timeout is None:
        return work()
    check_timeout(timeout)
    try:
        return isolated(timeout, work)
    except Stopped as stopped:
        raise error_of(stopped.stop) from None


def isolated(seconds: float, work: Callable[[], T]) -> T:
    """`work()` in a fork. An error that it raises on purpose is raised here, and any other end as `Stopped`."""
    result: T = _call(Child.forked, lambda _: work(), lambda _: None, seconds, time.monotonic())
    return result


def deputed(seconds: float, since: float, work: Callable[[Listener], T], hear: Listener) -> T:
    """As `isolated`, but in a `Child.deputy`, and with the seconds counted from the monotonic time `since`.

    `work` is given a function, and whatever it passes to that reaches `hear` in this process.
    """
    result: T = _call(Child.deputy, work, hear, seconds, since)
    return result


def _call(
    start: Callable[..., Child], work: Callable[[Listener], object], hear: Listener, seconds: float, since: float
) -> Any:
    reply, is_in_time = None, True
    # Ctrl-C is let in at one place. Elsewhere it could orphan the child, or be swallowed by Python's hooks on a fork.
    with interrupt_put_off() as let_interrupt_through:
        child = start(lambda channel: _answer(work, channel))
        try:
            while reply is None and child.alive and is_in_time:
                left = since + seconds - time.monotonic()
                is_in_time = left > 0  # if not, one last look: it may be this process that was held up
                for message in child.receive(min(max(left, 0), _LIVENESS_POLL_S), patience_s=0):
                    if isinstance(message, _Reply):
                        reply = message
                    else:
                        hear(message)
                let_interrupt_through()
        finally:
            child.stop()
    if reply is None:
        raise Stopped(past_time(seconds) if child.alive else child.cause_of_death())
    if child.output and sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(child.output, end="", file=sys.stderr, flush=True)  # notes, and what some solvers print
    if reply.error is not None:
        raise reply.error
    return reply.result


def _answer(work: Callable[[Listener], object], channel: Channel) -> None:
    try:
        channel.send(_Reply(work(channel.send), None))
    except SweeplabError as error:
        channel.send(_Reply(None, error))
    except Exception as error:
        channel.send(_Reply(None, Stopped(stop_of_error(error))))
