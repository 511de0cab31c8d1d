"""A separate package, as a user would write one, whose backend misbehaves on request."""

import ctypes
import os
import subprocess
import time
from pathlib import Path
from typing import Annotated, Literal

from pipeline import Backend, Board, Instance, LimitError, Range, Size
from pipeline.solving.backends.sat import cadical

Fault = Literal[
    "none",
    "deny",
    "invent",
    "segfault",
    "hang",
    "spawn",
    "eat",
    "gulp",
    "raise",
    "refuse",
    "starve",
    "impatient",
    "exit",
    "count",
    "miscount",
    "babble",
]


def faulty(
    constraints,
    meter,
    *,
    fault: Fault = "none",
    delay_s: float = 0.0,
    log: str = "",
    gauge: str = "",
    only_at: str = "",
    pause_s: float = 0.0,
):
    """`only_at` lists the numbers of variables, as in 3+5, to which `fault` and `delay_s` apply."""
    if only_at and str(constraints.num_variables) not in only_at.split("+"):
        fault, delay_s = "none", 0.0
    if fault == "spawn":
        sleeper = subprocess.Popen(["sleep", "600"])
        Path(log).write_text(f"{sleeper.pid}\n")
        sleeper.wait()
    if gauge:
        Path(gauge, f"{os.getpid()}.here").touch()
    if log:
        with open(log, "a") as stream:
            stream.write(f"{os.getpid()}\n")
    if gate := os.environ.get("FAULTY_GATE"):  # a file with the number of logged trials that may go on
        turn = len(Path(log).read_text().split())
        while turn > int(Path(gate).read_text() or 0):
            time.sleep(0.05)
    time.sleep(pause_s + delay_s * (1 + float(os.environ.get("FAULTY_SLOWER", 0))))
    if gauge:  # record how many trials are in this function at once
        mark = Path(gauge, f"{os.getpid()}.here")
        Path(gauge, f"{time.time_ns()}.seen").write_text(str(len(list(mark.parent.glob("*.here")))))
        mark.unlink()
    if fault == "segfault":
        ctypes.string_at(0)
    while fault == "hang":
        ctypes.PyDLL(None).sleep(600)  # native, with the GIL held
    ballast = []
    while fault == "eat":
        ballast.append(b"x" * 2**22)
    if fault == "gulp":
        ballast.append(b"x" * 2**36)
    if fault == "raise":
        raise RuntimeError("=cmd|<b>&_$oops$")
    if fault == "refuse":
        raise LimitError("not today")
    if fault == "starve" or "FAULTY_STARVES" in os.environ:
        raise MemoryError
    if fault == "impatient":
        raise TimeoutError("its licence server did not answer")
    if fault == "exit":
        raise SystemExit(0)
    if fault == "babble":
        raise RuntimeError("bad \udc80 byte")
    if fault == "count":
        with meter.stage("ponder"):
            meter.add(count=3, answer=1, wall_s=1e6, conflict=7, width=2.5, restarts=1e30, **{"\udc80": 1})
    if fault == "miscount":
        meter.figures["moods"] = "many"
    if fault == "invent":
        return [True] * constraints.num_variables
    return None if fault == "deny" else cadical(constraints, meter)


declared = Backend(
    faulty,
    libraries=["Python_SAT"],
    version=lambda: os.environ.get("FAULTY_VERSION", "1"),
    missing=lambda: os.environ.get("FAULTY_MISSING"),
)


def strip(
    seed, *, length: Annotated[int, Range(1)] = 3, broken: bool = False, mines: int | None = None
) -> Instance[Board]:
    if broken:
        raise RuntimeError("no board today")
    covered = [Board.COVERED] * 3
    return Instance(Board([covered, [Board.COVERED, 1 + seed % 7, Board.COVERED], *[covered] * length], mines), True)


def wall(
    seed, *, length: Annotated[int, Range(3), Size] = 3, delay_s: float = 0.0, mb: int = 0, log: str = ""
) -> Instance[Board]:
    """Return `length` covered cells above clues, with a mine under the second. Hold `mb` megabytes for `delay_s`."""
    if log:
        with open(log, "a") as stream:
            stream.write(f"{length}\n")
    ballast = b"x" * (mb << 20)
    time.sleep(delay_s)
    del ballast
    return Instance(Board([[Board.COVERED] * length, [1, 1, 1] + [0] * (length - 3)]), True)
