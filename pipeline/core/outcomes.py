"""How a piece of work can end, and what it can answer. The values of these enums are stored in the rows."""

from enum import StrEnum
from typing import NamedTuple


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
    """Whether a board has a solution."""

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
    """Why work ended without a result. The first line of `message` is a complete summary."""

    termination: Termination
    message: str
