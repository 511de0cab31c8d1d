"""Other people's DRAT checkers: dratify, which is installed with us, or a program of the user's.

Each returns if it accepts the proof, and raises `VerificationError` with its reason if it rejects the proof.
"""

import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError, LimitError, VerificationError
from pipeline.core.files import collector_paused
from pipeline.core.workspace import temporary_folder
from pipeline.verification.proof_files import CNF_NAME, ClaimClauses

INSTALLED = "dratify"

_ACCEPTANCE = re.compile(r"s VERIFIED( UNSAT)?")  # the second is cake_lpr's
_REJECTION = "s NOT VERIFIED"
_GOOD_ENDINGS = (0, 20)  # the second is the solvers' status for "unsatisfiable"
_TRIVIAL = "c trivial UNSAT"  # drat-trim says so, and ends with 1, if the clauses include the empty one
_GAVE_UP = re.compile(r"TIMEOUT|MEMOUT|space exhausted|out of memory|bad_alloc|allocat\w+ .*fail|MemoryError", re.I)
_SIGNAL_STATUS = 128  # a wrapper script adds the number of the signal that killed its program
_QUOTED_LINES = 3


class ClauseBlocks(Protocol):
    """Clauses in DIMACS numbers, as arrays with a row for each."""

    @property
    def variables(self) -> int: ...

    @property
    def blocks(self) -> Sequence[Ints]: ...


def by_dratify(formula: ClauseBlocks, proof: str) -> None:
    """Accept the proof only if every lemma follows by unit propagation (RUP), whether or not the last one needs it.

    dratify's RAT rule is switched off because it is unsound. When a proof deletes the clause that forced a literal,
    dratify keeps the literal, and then accepts its opposite as a RAT lemma. A RUP lemma follows from the original
    clauses whatever has been deleted, and our proofs need no other kind.
    """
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
            result = dratify.check_proof(cnf, proof, check_rat=False, engine="native")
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
    """Runs `PROGRAM CNF PROOF OPTIONS` on a fresh copy of the clauses. Its only verdict has to be `s VERIFIED`.

    A program that is killed, or says that it ran out of time or memory, has not rejected the proof: `LimitError`.
    """
    program, *options = command
    with temporary_folder() as folder, open(folder / CNF_NAME, "wb") as cnf:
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
    lines = [line.strip() for line in done.stdout.decode(errors="replace").splitlines() if line.strip()]
    verdicts = [line for line in lines if line.startswith("s ")]
    has_ended_well = done.returncode in _GOOD_ENDINGS or (done.returncode == 1 and _TRIVIAL in lines)
    if has_ended_well and verdicts and all(map(_ACCEPTANCE.fullmatch, verdicts)):
        return
    said = " / ".join(lines[-_QUOTED_LINES:]) or "nothing"
    ending = f"it ended with status {done.returncode}, and said {said!r}"
    was_killed = done.returncode < 0 or done.returncode - _SIGNAL_STATUS in signal.valid_signals()
    if _REJECTION not in verdicts and (was_killed or _GAVE_UP.search(said)):
        raise LimitError(f"{program} neither accepts nor rejects the proof: {ending}")
    raise VerificationError(f"{program} does not accept it: {ending}")
