"""Other people's DRAT checkers: dratify, which is installed with us, or a program of the user's.

Each returns if it accepts the proof, and else raises `VerificationError` with its reason.
"""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from pipeline.base import leftovers
from pipeline.base.arrays import Ints
from pipeline.base.errors import InputError, VerificationError
from pipeline.base.garbage import collector_paused
from pipeline.verification.proof_files import ClaimClauses

INSTALLED = "dratify"

_ACCEPTANCE = re.compile(r"s VERIFIED( UNSAT)?")  # the second is cake_lpr's
_GOOD_ENDINGS = (0, 20)  # the second is the solvers' status for "unsatisfiable"
_TRIVIAL = "c trivial UNSAT"  # drat-trim says so, and ends with 1, if the clauses include the empty one
_QUOTED_LINES = 3


class ClauseBlocks(Protocol):
    """Clauses in DIMACS numbers, as arrays with a row for each."""

    @property
    def variables(self) -> int: ...

    @property
    def blocks(self) -> Sequence[Ints]: ...


def by_dratify(formula: ClauseBlocks, proof: str) -> None:
    """It works forwards, and so checks every lemma, not only those that the last one needs."""
    import cdclkit_native
    import dratify

    dratify.register_native(cdclkit_native)
    cnf = dratify.CNF(formula.variables)
    with collector_paused():
        numbers = np.arange(2 * formula.variables).astype(object)  # one integer for all uses of a literal
        for block in formula.blocks:
            places = numbers.take(2 * (np.abs(block.T) - 1) + (block.T < 0)).tolist()  # as dratify numbers them
            cnf.clauses += zip(*places, strict=True) if places else [()] * len(block)
        try:
            result = dratify.check_proof(cnf, proof, engine="native")
        except ValueError as error:
            raise VerificationError(f"{INSTALLED} cannot read it: {error}") from None
    if not result.ok:
        place = f"step {result.failed_step:,}: " if result.failed_step > 0 else ""
        raise VerificationError(f"{INSTALLED} rejects it: {place}{result.reason}")


def command_of(checker: str) -> list[str]:
    """A program, or a program and its options. No shell reads it."""
    try:
        command = [checker] if shutil.which(checker) else shlex.split(checker)
    except ValueError as error:
        raise InputError(f"cannot read the checker {checker!r}: {error}") from None
    if not command or not shutil.which(command[0]):
        raise InputError(f"cannot run the checker {checker!r}: there is no such program, or it is not executable")
    return command


def by_program(command: list[str], formula: ClaimClauses, proof: Path) -> None:
    """Runs `PROGRAM CNF PROOF OPTIONS` on a fresh copy of the clauses. Its only verdict has to be `s VERIFIED`."""
    program, *options = command
    with tempfile.NamedTemporaryFile(suffix=".cnf") as cnf:
        leftovers.note(Path(cnf.name))
        cnf.writelines(formula.text_without_comments())
        cnf.flush()
        try:
            done = subprocess.run(
                [program, cnf.name, proof.absolute(), *options],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise InputError(f"cannot run the checker {program!r}: {error.strerror}") from None
        finally:
            leftovers.strike(Path(cnf.name))
    lines = [line.strip() for line in done.stdout.decode(errors="replace").splitlines() if line.strip()]
    verdicts = [line for line in lines if line.startswith("s ")]
    has_ended_well = done.returncode in _GOOD_ENDINGS or (done.returncode == 1 and _TRIVIAL in lines)
    if has_ended_well and verdicts and all(map(_ACCEPTANCE.fullmatch, verdicts)):
        return
    said = " / ".join(lines[-_QUOTED_LINES:]) or "nothing"
    raise VerificationError(f"{program} does not accept it: it ended with status {done.returncode}, and said {said!r}")
