"""Any DIMACS or OPB solver that is a program of its own.

Each call writes the constraints to a temporary file, starts the program without a shell, and reads its answer:

    line        the user's command line, its placeholders, and the files that it names
    digests     what those files hold, for fingerprints and for comparing workers
    running     the program's run, with a bound on what is kept of its output
    answers     what that output and the exit status say
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.outcomes import Stop, Termination
from pipeline.core.plugins import Words
from pipeline.core.text import with_output
from pipeline.core.workspace import temporary_folder
from pipeline.model.cnf import Encoding, dimacs_text, encode, opb_text, relations_of
from pipeline.model.constraints import Constraints, satisfied
from pipeline.process.limits import OUTSIDE_SIGNALS, Killed, Stopped, oom_kill_count, stop_of_exit
from pipeline.solving.backend import Backend
from pipeline.solving.backends.command.answers import SolverStatus, Unreadable, claim_of, most_bytes, values_of
from pipeline.solving.backends.command.line import DEFAULT_ENCODING, MODEL, OPB, Command
from pipeline.solving.backends.command.running import Ending, run
from pipeline.solving.meter import Meter

_SHELL_SIGNAL_BASE = 128  # a script whose solver is ended by a signal exits with this plus the signal's number


class _Input(NamedTuple):
    variables: int
    constraints: int
    text: Iterator[bytes]


def command(
    constraints: Constraints,
    meter: Meter,
    *,
    argv: Words,
    encoding: Encoding = DEFAULT_ENCODING,
    depends_on: Words | None = None,
    name: str | None = None,
) -> Bools | None:
    """`depends_on` names the files behind the program, and `name` counts only for the report."""
    line = Command(tuple(argv), tuple(depends_on or ()))
    with meter.stage("encode"):
        given = _input(constraints, line, encoding)
    meter.add(encoded_variables=given.variables, encoded_constraints=given.constraints)
    kernel_kills = oom_kill_count()
    ending, model_file = _run_on(given, line, meter)
    try:
        with meter.stage("verify"):
            return _answer(constraints, given, line, ending, model_file)
    except Unreadable as fault:
        # A solver that has answered did not starve, whatever its comments say of memory.
        last_words = ending.tail.decode(errors="replace") if not ending.lines else ""
        status = ending.exit_status
        if status - _SHELL_SIGNAL_BASE in OUTSIDE_SIGNALS:
            status = _SHELL_SIGNAL_BASE - status
        termination = stop_of_exit(status, last_words, oom_kill_count() > kernel_kills).termination
        stop = Stop(termination, with_output(f"{line.program} {fault}", ending.tail))
        raise (Killed if -status in OUTSIDE_SIGNALS else Stopped)(stop) from None


def _input(constraints: Constraints, line: Command, encoding: Encoding) -> _Input:
    if line.format == OPB:
        relations = relations_of(constraints)
        text = opb_text(constraints.num_variables, relations, short_header=line.needs_short_header)
        return _Input(constraints.num_variables, len(relations), text)
    cnf = encode(constraints, encoding)
    return _Input(cnf.variables, len(cnf), dimacs_text(cnf))


def _run_on(given: _Input, line: Command, meter: Meter) -> tuple[Ending, bytes]:
    """Also gives the start of the model file, which is empty if the solver wrote none."""
    room = most_bytes(given.variables)
    with temporary_folder() as folder:
        files = {line.format: folder / f"input.{line.format}", MODEL: folder / "model.txt"}
        with meter.stage("load"), open(files[line.format], "wb") as stream:
            stream.writelines(given.text)
        words = line.filled_in(files)
        try:
            with meter.stage("solve"):
                ending = run(words, folder, room)
        except OSError as error:
            cause = f"cannot start {line.program}: {error.strerror}; is it a program for this machine?"
            raise Stopped(Stop(Termination.CRASH, cause)) from None
        if not files[MODEL].is_file():
            return ending, b""
        with open(files[MODEL], "rb") as model:
            return ending, model.read(room + 1)


def _answer(constraints: Constraints, given: _Input, line: Command, ending: Ending, model_file: bytes) -> Bools | None:
    claim = claim_of(ending, model_file, given.variables, has_model_file=MODEL in line.placeholders)
    if claim.status is SolverStatus.UNKNOWN:
        raise LimitError(with_output(f"{line.program} gave up without an answer", ending.tail))
    if claim.status is SolverStatus.UNSATISFIABLE:
        return None
    values, is_given = (part[: constraints.num_variables] for part in values_of(claim.model, given.variables))
    if not satisfied(constraints, values):  # the placement checker would find this too, but has no output to show
        missing = np.count_nonzero(~is_given)
        gaps = f", and lacks {missing:,} of the {len(values):,} variables" if missing else ""
        raise VerificationError(with_output(f"the model from {line.program} breaks a constraint{gaps}", ending.tail))
    return values


def _check(options: Mapping[str, Any]) -> None:
    Command.of(options).files()


BACKEND = Backend(command, check=_check)
