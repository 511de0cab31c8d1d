"""Holds a proof to a board. The clauses are derived again, and somebody else's checker judges the proof."""

import codecs
import re
from pathlib import Path

from pipeline.core.errors import InputError, VerificationError
from pipeline.core.progress import announce
from pipeline.model.board import Board
from pipeline.verification import checkers
from pipeline.verification.proof_files import CNF_NAME, PROOF_NAME, Claim, ClaimClauses


def check(board: Board, folder: Path, *, checker: str | None = None) -> Claim:
    """What the proof in `folder` shows of the board. Raises `VerificationError` if it shows nothing."""
    command = None if checker is None else checkers.command_of(checker)
    cnf, proof = folder / CNF_NAME, folder / PROOF_NAME
    stored_clauses, steps = _read(cnf), _read(proof)
    announce("deriving the clauses")
    try:
        formula = _formula_behind(stored_clauses, board)
    except VerificationError as error:
        raise VerificationError(f"{cnf} is damaged, or is for another board: {error}") from None
    del stored_clauses
    announce("checking the proof")
    try:
        if command is None:
            checkers.by_dratify(formula, _whole_text(steps))
        else:
            del steps
            checkers.by_program(command, formula, proof)
    except VerificationError as error:
        raise VerificationError(f"{proof} is no proof: {error}") from None
    return formula.claim


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}; `solve --proof` or `infer --proof` writes it"
        ) from None


def _formula_behind(stored: bytes, board: Board) -> ClaimClauses:
    """The file has to agree with it, since somebody may give that file to a checker by hand."""
    header = re.search(rb"(?m)^p cnf ", stored)
    if header is None:
        raise VerificationError("it has no line 'p cnf VARIABLES CLAUSES'")
    formula = ClaimClauses.of(board, Claim.in_comments(stored[: header.start()]))
    found, derived = stored[header.start() :], b"".join(formula.text_without_comments())
    if found != derived:
        found_lines, derived_lines = found.rstrip().splitlines(), derived.splitlines()
        first_line = 1 + stored.count(b"\n", 0, header.start())
        for number, (line, right) in enumerate(zip(found_lines, derived_lines, strict=False), first_line):
            if line != right and line.split() != right.split():
                raise VerificationError(f"line {number} is {_shown(line)}, where the board gives {_shown(right)}")
        if len(found_lines) != len(derived_lines):
            raise VerificationError(
                f"it has {len(found_lines) - 1:,} clauses, and the board {len(derived_lines) - 1:,}"
            )
    return formula


def _shown(line: bytes, most: int = 60) -> str:
    return repr(line[:most].decode(errors="replace") + "..." * (len(line) > most))


def _whole_text(steps: bytes) -> str:
    """A checker would pass an empty file if unit propagation refutes the clauses, but that file has been cut short."""
    if b"\0" in steps:
        raise VerificationError(f"it is not text, and {checkers.INSTALLED} reads no binary proofs")
    if not re.search(rb"(?m)^\s*0\s*$", steps[-64:]) and not re.search(rb"(?m)^0\s*$", steps):
        raise VerificationError("it is cut short, or never derives the empty clause")
    return steps.decode(errors="replace")
