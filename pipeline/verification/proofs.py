"""Checks a DRAT proof against a board: the clauses are derived again, and an outside checker checks the proof.

Whoever trusts `clue_clauses`, `total_clauses` and a DRAT checker need trust nothing else in sweeplab.

A proof is two files: `board.cnf`, and a refutation of it in `proof.drat`. The clauses follow from the board and a
*claim*. The claim stands in the comments of `board.cnf`, and is all that `check_proof` takes from that file.

Literals are DIMACS. Variable v is the v-th covered cell in row order, counted from 1, and is true if that holds a mine.
Clauses come in *blocks*: arrays with one clause in each row.

>>> board = Board([[Board.COVERED, 1, 0]])
>>> print(b"".join(ClaimClauses.of(board, Claim(certain=np.array([1]))).text()).decode())
c sweeplab proof, format 1
c variable v is true if the v-th covered cell in row order holds a mine
c claim: these literals hold in every placement, and the last clause denies that
c certain 1
p cnf 1 2
1 0
-1 0
<BLANKLINE>
"""

import codecs
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby, product
from math import comb
from pathlib import Path

import numpy as np

from pipeline.core.arrays import Ints, clause_lines
from pipeline.core.errors import InputError, LimitError, VerificationError
from pipeline.core.files import pause_gc, temporary_folder
from pipeline.core.progress import announce
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.tiling import HyperbolicBoard

# The clauses of a board

# The direct encoding grows exponentially: a hyperbolic clue with 20 covered neighbours can have 335,920 clauses.
MAX_CLAUSES = 50_000_000


def clue_clauses(board: Board) -> Iterator[Ints]:
    """Yield the direct encoding of the clues.

    A clue that needs k more mines under its n covered neighbours says that of any k + 1 of them one is safe, and of any
    n - k + 1 one is a mine. A clue that cannot be met gives the empty clause.

    >>> [block.tolist() for block in clue_clauses(Board([[COVERED, 1, COVERED]]))]
    [[[-1, -2]], [[1, 2]]]
    """
    made = 0
    for cells, need in _equations(board):
        size = cells.shape[1]
        for sign, length in ((-1, max(need + 1, 0)), (1, max(size - need + 1, 0))):
            count = len(cells) * comb(size, length)
            if (made := made + count) > MAX_CLAUSES:
                raise LimitError(f"the direct encoding of the clues has more than {MAX_CLAUSES:,} clauses")
            if count:
                chosen = np.array(list(combinations(range(size), length)), np.intp)
                yield sign * cells[:, chosen].reshape(count, length)


def _equations(board: Board) -> Iterator[tuple[Ints, int]]:
    """Yield groups of clues: an array with each clue's covered neighbours in a row, and the mines that each needs."""
    is_covered, is_clue = board.cells == COVERED, board.cells >= 0
    variables = np.where(is_covered, is_covered.cumsum(dtype=np.int32).reshape(is_covered.shape), 0)
    needs = board.cells - sum(_neighbours(board, (board.cells == FLAG).view(np.int8)))
    sizes = sum(_neighbours(board, is_covered.view(np.int8)))
    is_informative = is_clue & ((sizes > 0) | (needs != 0))
    around = np.column_stack([side[is_informative] for side in _neighbours(board, variables)])
    needs, sizes = needs[is_informative], np.count_nonzero(around, axis=1)
    for size in np.unique(sizes).tolist():
        for need in np.unique(needs[sizes == size]).tolist():
            alike = around[(sizes == size) & (needs == need)]
            yield _drop_duplicates(alike[alike > 0].reshape(len(alike), size)), need


def _neighbours(board: Board, values: Ints) -> list[Ints]:
    """Return for each direction the value of every cell's neighbour there, or 0 where it has none."""
    if isinstance(board, HyperbolicBoard):
        return [np.where(tiles >= 0, values[:, tiles], 0) for tiles in board.neighbours.T]
    framed = np.pad(values, 1)
    steps = [step for step in product(range(3), range(3)) if step != (1, 1)]
    return [framed[down : down + board.rows, right : right + board.cols] for down, right in steps]


def _drop_duplicates(rows: Ints) -> Ints:
    """Keep one copy of each row. The clues on the two sides of a wire give the same equation."""
    if rows.size:
        rows = rows[np.lexsort(rows.T[::-1])]
    return rows[np.append(True, (rows[1:] != rows[:-1]).any(axis=1))]


def total_clauses(order: Ints, mines: int) -> Iterator[Ints]:
    """Yield a sequential counter: exactly `mines` of the variables in `order`, a permutation of 1 to n, are true.

    Go through the cells in that order. `ahead[m, s]` is true if the m-th mine comes before the s-th safe cell, that is,
    if at least m of the first m + s - 1 cells are mines. It is a new variable, or a constant on the rim of the table.
    """
    safe = len(order) - mines
    if mines < 0 or safe < 0:
        yield np.empty((1, 0), np.int32)
        return
    if 4 * mines * safe > MAX_CLAUSES:
        raise LimitError(f"counting {mines:,} mines among {len(order):,} cells takes more than {MAX_CLAUSES:,} clauses")
    true, false = len(order) + 1, len(order) + 2
    ahead = np.empty((mines + 2, safe + 2), np.int32)
    ahead[1:-1, 1:-1] = false + 1 + np.arange(mines * safe).reshape(mines, safe)
    ahead[0, :] = ahead[:, -1] = true
    ahead[-1, :] = ahead[:, 0] = false

    def clauses(*literals: Ints) -> Ints:
        return np.column_stack([literal.ravel() for literal in literals]).astype(np.int32)

    yield np.array([[true], [-false]], np.int32)
    m, s = np.mgrid[1 : mines + 2, 1 : safe + 1]  # the last of the m + s - 1 cells, as a mine
    yield clauses(-ahead[m - 1, s], -order[m + s - 2], ahead[m, s])
    m, s = np.mgrid[1 : mines + 1, 1 : safe + 2]  # and as a safe cell
    yield clauses(ahead[m, s - 1], order[m + s - 2], -ahead[m, s])
    inside = ahead[1:-1, 1:-1]
    yield clauses(-inside[1:], inside[:-1])  # an earlier mine is ahead too
    yield clauses(-inside[:, :-1], inside[:, 1:])  # and so is this one, of a later safe cell


# The files of a proof

CNF_NAME = "board.cnf"
PROOF_NAME = "proof.drat"

_NUMBERS_PER_LINE = 16  # checkers limit the length of a comment


@dataclass(frozen=True, eq=False)
class Claim:
    """The claim that the `certain` literals hold in every placement or, if that is None, that there is none.

    `counted` is the order in which the mine total counts the variables, or None if the claim holds without a total.
    Any order is sound. One that keeps neighbours together makes the proof short.
    """

    certain: Ints | None = None
    counted: Ints | None = None

    @property
    def inconsistent(self) -> bool:
        return self.certain is None

    def comments(self) -> Iterator[str]:
        yield "sweeplab proof, format 1"
        yield "variable v is true if the v-th covered cell in row order holds a mine"
        if self.certain is None:
            yield "claim: there is no placement"
        else:
            yield "claim: these literals hold in every placement, and the last clause denies that"
            yield from _format_list("certain", self.certain)
        if self.counted is not None:
            yield "the mine total follows the clues, as a sequential counter over the cells in this order"
            yield from _format_list("counted", self.counted)

    @classmethod
    def from_comments(cls, comments: bytes) -> "Claim":
        return cls(_parse_list(comments, b"certain"), _parse_list(comments, b"counted"))


def _format_list(key: str, numbers: Ints) -> Iterator[str]:
    for start in range(0, max(len(numbers), 1), _NUMBERS_PER_LINE):
        yield " ".join([key, *map(str, numbers[start : start + _NUMBERS_PER_LINE].tolist())])


def _parse_list(comments: bytes, key: bytes) -> Ints | None:
    lines = re.findall(rb"(?m)^c %s\b(.*)$" % key, comments)
    try:
        return np.array(list(map(int, b" ".join(lines).split())), np.int32) if lines else None
    except (ValueError, OverflowError):
        raise VerificationError(f"a line 'c {key.decode()}' lists something other than variables") from None


@dataclass(frozen=True, eq=False)
class ClaimClauses:
    """Clauses that have no solution if the claim is true of the board."""

    claim: Claim
    variables: int
    blocks: list[Ints]

    @classmethod
    def of(cls, board: Board, claim: Claim, clues: list[Ints] | None = None) -> "ClaimClauses":
        """Derive the clauses. A caller that already has the board's `clue_clauses` may pass them as `clues`."""
        covered = board.num_unrevealed
        blocks = list(clue_clauses(board) if clues is None else clues)
        if claim.counted is not None:
            if board.mines is None:
                raise VerificationError("the proof uses a mine total, but this board has none")
            if not np.array_equal(np.sort(claim.counted), np.arange(1, covered + 1)):
                raise VerificationError(
                    f"the proof's mine total does not count each of this board's {covered:,} covered cells once"
                )
            blocks += total_clauses(claim.counted, board.mines - board.num_flags)
        if claim.certain is not None:
            cells = np.abs(claim.certain.astype(np.int64))
            if ((cells < 1) | (cells > covered)).any() or len(np.unique(cells)) < len(cells):
                raise VerificationError(
                    "the proof lists a certain cell twice, or lists one that is not covered on this board"
                )
            blocks.append(-claim.certain[None, :])
        return cls(claim, max([covered, *(int(np.abs(block).max(initial=0)) for block in blocks)]), blocks)

    def text(self) -> Iterator[bytes]:
        yield "".join(f"c {comment}\n" for comment in self.claim.comments()).encode()
        yield from self.text_without_comments()

    def text_without_comments(self) -> Iterator[bytes]:
        yield b"p cnf %d %d\n" % (self.variables, sum(map(len, self.blocks)))
        for block in self.blocks:
            yield from clause_lines(block)


def check_proof(board: Board, folder: Path, *, checker: str | None = None) -> Claim:
    """Return the claim that the proof in `folder` shows for the board, or raise `VerificationError`.

    `checker` is the command line of a DRAT checker to use instead of dratify.
    """
    command = None if checker is None else _parse_checker(checker)
    cnf, proof = folder / CNF_NAME, folder / PROOF_NAME
    stored_clauses, steps = _read(cnf), _read(proof)
    announce("deriving the clauses")
    try:
        formula = _derive_and_compare(stored_clauses, board)
    except VerificationError as error:
        raise VerificationError(f"{cnf} is damaged, or is for another board: {error}") from None
    del stored_clauses
    announce("checking the proof")
    try:
        if command is None:
            check_with_dratify(formula.variables, formula.blocks, _decode_complete_proof(steps))
        else:
            del steps
            _check_with_program(command, formula, proof)
    except VerificationError as error:
        raise VerificationError(f"{proof} was not accepted: {error}") from None
    return formula.claim


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}; `solve --proof` or `infer --proof` writes it"
        ) from None


def _derive_and_compare(stored: bytes, board: Board) -> ClaimClauses:
    """Derive the clauses for the stored claim. The file must match them, since it may go to a checker by hand."""
    header = re.search(rb"(?m)^p cnf ", stored)
    if header is None:
        raise VerificationError("it has no line 'p cnf VARIABLES CLAUSES'")
    formula = ClaimClauses.of(board, Claim.from_comments(stored[: header.start()]))
    found, derived = stored[header.start() :], b"".join(formula.text_without_comments())
    if found != derived:
        found_lines, derived_lines = found.rstrip().splitlines(), derived.splitlines()
        first_line = 1 + stored.count(b"\n", 0, header.start())
        for number, (line, right) in enumerate(zip(found_lines, derived_lines, strict=False), first_line):
            if line != right and line.split() != right.split():
                raise VerificationError(f"line {number} is {_quote(line)}, but the board gives {_quote(right)}")
        if len(found_lines) != len(derived_lines):
            raise VerificationError(
                f"it has {len(found_lines) - 1:,} clauses, but the board gives {len(derived_lines) - 1:,}"
            )
    return formula


def _quote(line: bytes, most: int = 60) -> str:
    return repr(line[:most].decode(errors="replace") + "..." * (len(line) > most))


def _decode_complete_proof(steps: bytes) -> str:
    """Return the proof as text. It must derive the empty clause, although a checker may accept it without that."""
    if b"\0" in steps:
        raise VerificationError(f"it is not text, and {DEFAULT_CHECKER} cannot read binary proofs; use --checker")
    if not re.search(rb"(?m)^\s*0\s*$", steps[-64:]) and not re.search(rb"(?m)^0\s*$", steps):
        raise VerificationError("it is cut short, or never derives the empty clause")
    return steps.decode(errors="replace")


# Outside checkers
#
# Each of these returns if the proof is accepted, and raises `VerificationError` with the reason if it is rejected.

DEFAULT_CHECKER = "dratify"

_ACCEPTANCE = re.compile(r"s VERIFIED( UNSAT)?")  # the second is cake_lpr's
_REJECTION = "s NOT VERIFIED"
_SUCCESS_STATUSES = (0, 20)  # the second is the solvers' status for "unsatisfiable"
_TRIVIAL = "c trivial UNSAT"  # drat-trim says so, and ends with 1, if the clauses include the empty one
_GAVE_UP = re.compile(r"TIMEOUT|MEMOUT|space exhausted|out of memory|bad_alloc|allocat\w+ .*fail|MemoryError", re.I)
_SIGNAL_STATUS = 128  # a wrapper script adds the number of the signal that killed its program
_QUOTED_LINES = 3


def check_with_dratify(variables: int, blocks: Iterable[Ints], proof: str) -> None:
    """Accept the proof only if every lemma follows by unit propagation (RUP), whether or not the last one needs it.

    dratify's RAT rule is switched off because it is unsound. When a proof deletes the clause that forced a literal,
    dratify keeps the literal, and then accepts its opposite as a RAT lemma. A RUP lemma follows from the original
    clauses whatever has been deleted, and our proofs need no other kind.
    """
    import cdclkit_native
    import dratify

    dratify.register_native(cdclkit_native)
    cnf = dratify.CNF(variables)
    with pause_gc():
        numbers = np.arange(2 * variables).astype(object)  # all uses of a literal share one Python integer
        for block in blocks:
            places = numbers.take(2 * (np.abs(block.T) - 1) + (block.T < 0)).tolist()  # as dratify numbers them
            cnf.clauses += zip(*places, strict=True) if places else [()] * len(block)
        try:
            result = dratify.check_proof(cnf, proof, check_rat=False, engine="native")
        except ValueError as error:
            raise VerificationError(f"{DEFAULT_CHECKER} cannot read it: {error}") from None
    if not result.ok:
        place = f"step {result.failed_step:,}: " if result.failed_step > 0 else ""
        raise VerificationError(f"{DEFAULT_CHECKER} rejects it: {place}{result.reason}")


def check_unsatisfiable(clauses: Sequence[Sequence[int]]) -> None:
    """Raise `VerificationError` unless the clauses have no model. Glucose writes a proof, and dratify checks it."""
    from pysat.solvers import Solver

    with Solver(name="glucose4", bootstrap_with=clauses, with_proof=True) as solver:
        if solver.solve():
            raise VerificationError("clauses that were reported as unsatisfiable have a solution")
        proof = "\n".join([*solver.get_proof(), "0\n"])
    blocks = [np.array(list(alike)) for _, alike in groupby(sorted(clauses, key=len), key=len)]
    check_with_dratify(max(int(np.abs(block).max()) for block in blocks), blocks, proof)


def _parse_checker(checker: str) -> list[str]:
    """Split a checker's command line into the program and its options, without a shell."""
    try:
        command = [checker] if shutil.which(checker) else shlex.split(checker)
    except ValueError as error:
        raise InputError(f"cannot parse the checker's command {checker!r}: {error}") from None
    if not command or not shutil.which(command[0]):
        raise InputError(f"cannot run the checker {checker!r}: there is no such program, or it is not executable")
    return command


def _check_with_program(command: list[str], formula: ClaimClauses, proof: Path) -> None:
    """Run `PROGRAM CNF PROOF OPTIONS` on a fresh copy of the clauses. Its only verdict must be `s VERIFIED`.

    A program that is killed, or runs out of time or memory, has not rejected the proof. That raises `LimitError`.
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
    has_succeeded = done.returncode in _SUCCESS_STATUSES or (done.returncode == 1 and _TRIVIAL in lines)
    if has_succeeded and verdicts and all(map(_ACCEPTANCE.fullmatch, verdicts)):
        return
    said = " / ".join(lines[-_QUOTED_LINES:]) or "nothing"
    ending = f"it ended with status {done.returncode}, and printed {said!r}"
    was_killed = done.returncode < 0 or done.returncode - _SIGNAL_STATUS in signal.valid_signals()
    if _REJECTION not in verdicts and (was_killed or _GAVE_UP.search(said)):
        raise LimitError(f"{program} neither accepts nor rejects the proof: {ending}")
    raise VerificationError(f"{program} does not accept it: {ending}")
