"""Time the stages of a piece of work, and collect its counters."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from pipeline.core.progress import announce
from pipeline.process.limits import finished_cpu_seconds

_STAGE_DESCRIPTIONS = {
    "extract": "collecting the clues",
    "presolve": "simplifying",
    "encode": "encoding for the solver",
    "load": "loading the solver",
    "solve": "solving",
    "expand": "placing the mines",
    "verify": "checking the answer",
}


class Meter:
    """Records a backend's measurements.

    `with meter.stage(name)` times one of the stages `encode`, `load` and `solve`, and `meter.add(conflicts=3)` adds to
    counters. A stage is stored as `NAME_wall_s` and `NAME_cpu_s`. Repeated measurements add up, and a name that has no
    column goes into `counters`.
    """

    def __init__(self, on_solve: Callable[[dict[str, float]], None] | None = None) -> None:
        self.figures: dict[str, float] = {}
        self.routes: set[str] = set()  # the counting methods that have run
        self._on_solve = on_solve  # gets the figures when a solve stage begins, in case the solver is then killed

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Time a block, and show it as the current activity. A backend's stages are `encode`, `load` and `solve`."""
        return _TimedBlock(self, name)

    def add(self, **counters: float) -> None:
        """Add to counters, such as `conflicts`. A name that is not a column of a trial goes into its `counters`."""
        for name, value in counters.items():
            self.figures[name] = self.figures.get(name, 0) + value


class _TimedBlock:
    """One timed stage. It is entered thousands of times a second, and `contextmanager` takes twice as long."""

    __slots__ = ("_cpu", "_meter", "_name", "_outer_description", "_wall")

    def __init__(self, meter: Meter, name: str) -> None:
        self._meter, self._name = meter, name

    def __enter__(self) -> None:
        meter, name = self._meter, self._name
        if name == "solve" and meter._on_solve:
            meter._on_solve(meter.figures)
        self._outer_description = announce(_STAGE_DESCRIPTIONS.get(name, name))
        self._wall, self._cpu = time.perf_counter(), finished_cpu_seconds()

    def __exit__(self, *_: object) -> None:
        wall, cpu = time.perf_counter() - self._wall, finished_cpu_seconds() - self._cpu
        figures, wall_name, cpu_name = self._meter.figures, f"{self._name}_wall_s", f"{self._name}_cpu_s"
        figures[wall_name], figures[cpu_name] = figures.get(wall_name, 0) + wall, figures.get(cpu_name, 0) + cpu
        announce(self._outer_description)
