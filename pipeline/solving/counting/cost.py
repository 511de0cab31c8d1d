"""What an exact count will cost, known before it is spent."""

import math
from typing import NamedTuple

from pipeline.core.errors import LimitError

DEFAULT_MEMORY_MB = 1000
_MB = 2**20
_WORK_PER_BYTE = 12  # so that the limit on memory bounds the time as well: a few minutes by default


class Cost(NamedTuple):
    """In bytes: the most that is held at once, and all the products that are formed."""

    memory: int
    work: int

    def then(self, other: "Cost") -> "Cost":
        return Cost(max(self.memory, other.memory), self.work + other.work)

    def beside(self, held: int) -> "Cost":
        return Cost(self.memory + held, self.work)

    @property
    def needed_mb(self) -> int:
        """The least limit that allows it."""
        return math.ceil(max(self.memory, self.work / _WORK_PER_BYTE) / _MB)

    def check(self, memory_mb: int, what: str, remedies: str) -> None:
        if self.needed_mb > memory_mb:
            raise LimitError(
                f"{what} needs a memory limit of {self.needed_mb:,} MB, not {memory_mb:,};"
                f" raise it (--memory-mb, or memory_mb= in Python){remedies}"
            )
