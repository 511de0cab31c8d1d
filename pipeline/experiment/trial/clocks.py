"""What a trial is timed by."""

import time
from typing import NamedTuple

from pipeline.process import limits


class Clocks(NamedTuple):
    """Readings in seconds, of which only differences mean anything. The CPU time is that of the whole process tree."""

    core_wait_s: float | None
    cpu_s: float
    wall_s: float

    @classmethod
    def at_start(cls) -> "Clocks":
        """The wall clock is read last, and first at the end, so that it leaves out the reading of the others."""
        return cls(limits.core_wait_seconds_of(), limits.tree_cpu_seconds(), time.perf_counter())

    def elapsed(self) -> "Clocks":
        wall_s, cpu_s = time.perf_counter() - self.wall_s, limits.tree_cpu_seconds() - self.cpu_s
        return Clocks(self.core_wait_until(limits.core_wait_seconds_of()), cpu_s, wall_s)

    def core_wait_until(self, later: float | None) -> float | None:
        return None if later is None or self.core_wait_s is None else later - self.core_wait_s
