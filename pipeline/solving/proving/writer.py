"""The stages of a proof, and its files.

To refute a board:

1. Presolve runs without the total, and the `Scribe` writes its lemmas.
2. The rows that are left are written out as clauses. Those that tie their cells to the rest of the board are deleted,
   or the checker would run down the wires again for each of the solver's lemmas.
3. The solver refutes these clauses.

Only if it finds a solution does the total enter, and the solver starts again on the clues and a counter.

To prove cells certain, the solver derives a unit for each that presolve has kept, and propagation carries these along
the wires, which therefore stay. The cells that presolve has removed come next, and last any that need the total.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Ints
from pipeline.base.dimacs import clause_lines
from pipeline.base.errors import InputError, LimitError, VerificationError
from pipeline.base.files import atomic
from pipeline.base.stages import announce
from pipeline.boards.board import Board
from pipeline.constraints.clues import Clues, extract
from pipeline.solving.classes import Contradiction
from pipeline.solving.presolve.engine import Engine
from pipeline.solving.presolve.regularity import is_regular
from pipeline.solving.proving.cases import Effort, TooManyCases
from pipeline.solving.proving.direct import row_clauses
from pipeline.solving.proving.scribe import Scribe
from pipeline.solving.proving.search import Search
from pipeline.verification.clauses import clue_clauses, total_clauses
from pipeline.verification.proof_files import CNF_NAME, PROOF_NAME, Claim, Formula

# The patterns of presolve may take this many lemmas, and one more for each so many equations. Past that, as on a
# hyperbolic board with twenty cells to a clue, the solver does better alone.
_BASE_EFFORT = 20_000
_EQUATIONS_PER_LEMMA = 4
_MAX_COUNTER_VARIABLES = 2_000_000
_MAX_COUNTER_PROPAGATIONS = 300_000_000  # for a caller with no time limit

_EMPTY_CLAUSE = b"0\n"


class Written(NamedTuple):
    uses_total: bool
    cnf_bytes: int
    proof_bytes: int
    lemmas: int


class _Simplified(NamedTuple):
    """After the `lemmas`, the board comes down to the clauses `left` over the cells `kept`; None if it is refuted."""

    lemmas: list[Ints]
    left: list[Ints] | None
    kept: Ints
    defined: Ints


def write_refutation(board: Board, folder: Path, *, presolve: bool = True, patient: bool = False) -> Written:
    """Raises `LimitError` if that is out of reach. A `patient` caller has a time limit, so no search gives up."""
    with _Proof(board, presolve, patient) as proof:
        return proof.write(folder, proof.refute())


def write_certainties(
    board: Board, certain: Ints, folder: Path, *, presolve: bool = True, patient: bool = False
) -> Written:
    """The same for a board that has a placement, and the DIMACS literals of all its certain cells."""
    with _Proof(board, presolve, patient) as proof:
        return proof.write(folder, proof.derive(certain))


class _Proof(ExitStack):
    """Collects the parts of a proof. Their text is made only as it is written."""

    def __init__(self, board: Board, presolve: bool, patient: bool) -> None:
        super().__init__()
        announce("encoding the clues for a proof")
        self._board, self._presolve, self._patient = board, presolve, patient
        self._clues = replace(extract(board), total=None)
        self._clauses = list(clue_clauses(board))
        self._parts: list[Iterable[bytes]] = []

    def refute(self) -> Claim:
        if self._presolve and (simplified := _simplified(self._clues)):
            self._add(simplified.lemmas)
            if simplified.left is None:
                return Claim()
            self._add(simplified.left)
            self._parts.append(_deletions([*self._clauses, *simplified.lemmas], simplified.left, self._clues))
            left = simplified.left
        else:
            left = self._clauses
        if self._search(left).refutes():
            return Claim()
        self._parts.clear()
        order, counter = self._counter()
        if not self._search([*self._clauses, *counter], counts=True).refutes():
            raise VerificationError("the board was found inconsistent, but the search for a proof finds a placement")
        return Claim(counted=order)

    def derive(self, certain: Ints) -> Claim:
        known, unproved = list(self._clauses), certain
        if len(certain) and self._presolve and (simplified := _simplified(self._clues)):
            if simplified.left is None:
                raise VerificationError("the board was found consistent, but presolve refutes it")
            known += simplified.lemmas
            self._add([*simplified.lemmas, *simplified.left])
            kept, defined = (
                certain[np.isin(np.abs(certain), cells)] for cells in (simplified.kept, simplified.defined)
            )
            need_total = self._derive_units(simplified.left, kept, known)
            unproved = np.concatenate([need_total, self._derive_units(known, defined, known)])
        else:
            unproved = self._derive_units(known, certain, known)
        if not len(unproved):
            return Claim(certain)
        order, counter = self._counter()
        if len(self._derive_units([*known, *counter], unproved, known, counts=True)):
            raise VerificationError("a cell was called certain, but the search for a proof finds it either way")
        return Claim(certain, order)

    def _derive_units(self, clauses: list[Ints], literals: Ints, known: list[Ints], counts: bool = False) -> Ints:
        """Returns the literals that do not follow from the clauses, and adds the others to `known`."""
        if not len(literals):
            return literals
        unproved = self._search(clauses, asked=literals, counts=counts).not_implied(literals)
        units = np.setdiff1d(literals, unproved)[:, None]
        known.append(units)
        self._add([units])
        return unproved

    def _counter(self) -> tuple[Ints, list[Ints]]:
        from pipeline.solving.proving.ordering import counting_order  # which loads SciPy

        board, cells = self._board, self._clues.num_variables
        if board.mines is None:
            raise VerificationError("the search for a proof finds a placement that contradicts the answer")
        mines = board.mines - board.num_flags
        if mines * (cells - mines) > _MAX_COUNTER_VARIABLES:
            raise LimitError(
                f"it needs the mine total, and counting {mines:,} mines among {cells:,} covered cells takes"
                f" {mines * (cells - mines):,} variables, past the limit of {_MAX_COUNTER_VARIABLES:,}"
            )
        order = counting_order(self._clues)
        return order, list(total_clauses(order, mines))

    def _search(self, clauses: list[Ints], asked: Ints | None = None, counts: bool = False) -> Search:
        announce("searching for a proof")
        most = _MAX_COUNTER_PROPAGATIONS if counts and not self._patient else None
        search = self.enter_context(Search(clauses, asked=asked, max_propagations=most))
        self._parts.append(search.lines())
        return search

    def _add(self, blocks: list[Ints]) -> None:
        self._parts += map(clause_lines, blocks)

    def write(self, folder: Path, claim: Claim) -> Written:
        announce("writing the proof")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
        lemmas = 0
        with atomic(folder / CNF_NAME) as cnf, atomic(folder / PROOF_NAME) as proof:
            cnf.writelines(Formula.of(self._board, claim, self._clauses).text())
            for text in _up_to_empty_clause(self._parts):
                proof.write(text)
                lemmas += text.count(b"\n") - text.count(b"d")
            return Written(claim.counted is not None, cnf.tell(), proof.tell(), lemmas)


def _simplified(clues: Clues) -> _Simplified | None:
    """None if the lemmas would be too many."""
    announce("simplifying, with a proof")
    scribe = Scribe(clues.num_variables, Effort(_BASE_EFFORT + len(clues.needs) // _EQUATIONS_PER_LEMMA))
    try:
        engine = Engine(clues, lightly=not is_regular(clues), observer=scribe)
        engine.run()
    except TooManyCases:
        return None
    except Contradiction:
        return _Simplified(scribe.lemmas, None, scribe.names, scribe.defined)
    return _Simplified(scribe.lemmas, list(row_clauses(engine.rows, scribe.names)), scribe.names, scribe.defined)


def _deletions(clauses: list[Ints], left: list[Ints], clues: Clues) -> Iterator[bytes]:
    """Of those that have cells both within the clauses `left` and outside them."""
    is_left = np.zeros(1 + clues.num_variables, bool)
    for block in left:
        is_left[np.abs(block)] = True
    for block in clauses:
        inside = is_left.take(np.abs(block))
        yield from clause_lines(block[inside.any(axis=1) & ~inside.all(axis=1)], b"d ")


def _up_to_empty_clause(parts: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    """The proof ends with its first empty clause. If none is written, propagation has met a conflict by the end."""
    for part in parts:
        for text in part:
            if (end := (b"\n" + text).find(b"\n" + _EMPTY_CLAUSE)) >= 0:
                yield text[: end + len(_EMPTY_CLAUSE)]
                return
            yield text
    yield _EMPTY_CLAUSE
