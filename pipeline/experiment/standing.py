"""Whether a run has to make a planned trial or proof."""

from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    NEW = "new"
    REUSED = "reused"
    STALE = "stale"


class Standing(NamedTuple):
    """Its state, and why."""

    state: State
    reason: str


RAISED = Standing(State.NEW, "it hit a limit that is now higher")
REUSED = Standing(State.REUSED, "stored by the same code and libraries")
