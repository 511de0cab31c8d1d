"""How a piece of work can end, and what it can answer. The values are those that the stored rows hold."""

from enum import StrEnum
from typing import NamedTuple


class Termination(StrEnum):
    FINISHED = "finished"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    CRASH = "crash"
    REFUSED = "refused"
    SKIPPED = "skipped"  # by `stop_after`: it never ran


# Anything else is a failure: a crash, but also a value that this release has never heard of.
EXPLAINED = (Termination.FINISHED, Termination.TIMEOUT, Termination.MEMORY, Termination.REFUSED, Termination.SKIPPED)


class Answer(StrEnum):
    CONSISTENT = "consistent"
    INCONSISTENT = "inconsistent"
    UNKNOWN = "unknown"

    @classmethod
    def of(cls, consistent: bool) -> "Answer":
        return cls.CONSISTENT if consistent else cls.INCONSISTENT


class Outputs(StrEnum):
    """What is required of a circuit's outputs."""

    ASSERTED = "asserted"
    FREE = "free"
    PLANTED = "planted"


class Stop(NamedTuple):
    """Why work ended without a result. The first line of `message` can stand alone."""

    termination: Termination
    message: str
