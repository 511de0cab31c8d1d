"""A backend that puts a known load on the machine, in each of the ways that a plugin might start a program."""

import multiprocessing
import subprocess
import sys
from typing import Literal

from pipeline.solving.backends.sat import cadical

Way = Literal["itself", "program", "programs", "fork", "orphan"]

# Uses `cpu_s` of CPU time in all, including the time to fill and free its memory. It logs its process id and cores.
LOAD = """
import os, time
def load(cpu_s, mb, hold_s, log):
    end = time.process_time() + cpu_s
    ballast = b"x" * (mb << 20)
    if log:
        with open(log, "a") as stream:
            stream.write(f"{os.getpid()} {','.join(map(str, os.sched_getaffinity(0)))}\\n")
    while time.process_time() < end - cpu_s / 4:
        pass
    time.sleep(hold_s)
    del ballast
    while time.process_time() < end:
        pass
"""
_namespace = {}
exec(LOAD, _namespace)


def loaded(
    constraints, meter, *, way: Way = "program", cpu_s: float = 0.0, mb: int = 0, hold_s: float = 0.0, log: str = ""
):
    """`programs` starts two at once. An `orphan` has its own session and no parent, and still runs at the end."""
    load = cpu_s, mb, hold_s, log
    command = [sys.executable, "-I", "-S", "-c", f"{LOAD}load{load!r}"]
    with meter.stage("solve"):
        if way == "itself":
            _namespace["load"](*load)
        elif way == "fork":
            process = multiprocessing.get_context("fork").Process(target=_namespace["load"], args=load)
            process.start()
            process.join()
        elif way == "orphan":
            command[-1] = (
                f"import os\nif os.fork(): os._exit(0)\nos.setsid()\n{command[-1]}\nos.close(1)\ntime.sleep(600)"
            )
            subprocess.run(command, stdout=subprocess.PIPE, check=True)
        else:
            for process in [subprocess.Popen(command) for _ in range(1 + (way == "programs"))]:
                process.wait()
    return cadical(constraints, meter)
