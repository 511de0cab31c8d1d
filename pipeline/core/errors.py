"""How work can end: the errors that a user can meet, each with its exit status, and the outcomes that rows store."""

import difflib
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

_MAX_LISTED = 20


class SweeplabError(Exception):
    """The base class of sweeplab's errors."""

    exit_status = 2

    def __str__(self) -> str:
        # A file name that is not UTF-8 has lone surrogates, which pydantic and most streams cannot encode.
        return super().__str__().encode(errors="backslashreplace").decode()


class VerificationError(SweeplabError):
    """An answer failed an independent check, or a solver crashed under a `timeout`."""

    exit_status = 1


class InputError(SweeplabError, ValueError):
    """A file, option or argument is wrong."""


class LimitError(SweeplabError):
    """The work would exceed a limit on size, time or memory."""

    exit_status = 3


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """Return an error for a name that is not among `known`, which suggests the closest name or lists them all.

    >>> print(unknown("backend", "cadicl", ["cadical", "highs"]))
    unknown backend 'cadicl'; did you mean 'cadical'?
    """
    choices = list(known)
    if close := difflib.get_close_matches(str(name), choices, n=1):
        return InputError(f"unknown {what} {name!r}; did you mean {close[0]!r}?")
    listed = ", ".join(choices[:_MAX_LISTED]) + (", ..." if len(choices) > _MAX_LISTED else "")
    return InputError(f"unknown {what} {name!r}; " + (f"choose from {listed}" if choices else "there are none"))


# Outcomes. The values of these enums are stored in the rows.


class Termination(StrEnum):
    """How a piece of work ended."""

    FINISHED = "finished"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    CRASH = "crash"
    REFUSED = "refused"
    SKIPPED = "skipped"  # it never ran, because of `stop_after`


# The expected ways to end. Any other is a failure: a crash, or a value that this release does not know.
EXPLAINED = (Termination.FINISHED, Termination.TIMEOUT, Termination.MEMORY, Termination.REFUSED, Termination.SKIPPED)


class Answer(StrEnum):
    """Whether a board has a solution. A batch of games has no such answer, and is only `PLAYED`."""

    CONSISTENT = "consistent"
    INCONSISTENT = "inconsistent"
    UNKNOWN = "unknown"
    PLAYED = "played"

    @classmethod
    def of(cls, consistent: bool) -> "Answer":
        return cls.CONSISTENT if consistent else cls.INCONSISTENT


class Outputs(StrEnum):
    """What is required of a circuit's outputs."""

    ASSERTED = "asserted"
    FREE = "free"
    PLANTED = "planted"
    INFERENCE = "inference"


FREE_OUTPUTS = Outputs.FREE, Outputs.INFERENCE  # those whose boards assert nothing, and so are always consistent


class Stop(NamedTuple):
    """Why work ended without a result. The first line of `message` is a complete summary."""

    termination: Termination
    message: str
