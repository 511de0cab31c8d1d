"""The stages of a proof, and its files.

To refute a board:

1. Presolve runs without the total, and the `Scribe` writes its lemmas.
2. The rows that are left are written out as clauses. Those that tie their cells to the rest of the board are deleted,
   or the checker would run down the wires again for each of the solver's lemmas.
3. The solver refutes these clauses.

Only if it finds a solution does the total enter, and the solver starts again on the clues and a counter.

To prove cells certain, the solver derives a unit for each that presolve has kept, and propagation carries these along
the wires, whose ties are therefore only slackened for a while. The cells that presolve has removed come next, and last
any that need the total.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Ints
from pipeline.base.errors import InputError, LimitError, VerificationError
from pipeline.base.files import atomic
from pipeline.base.stages import announce
from pipeline.boards.board import Board
from pipeline.constraints.clues import Clues, extract
from pipeline.solving.classes import Contradiction
from pipeline.solving.presolve.engine import Engine
from pipeline.solving.presolve.regularity import is_regular
from pipeline.solving.proving.batches import batches
from pipeline.solving.proving.cases import Effort, TooManyCases
from pipeline.solving.proving.direct import row_clauses
from pipeline.solving.proving.scribe import Scribe
from pipeline.solving.proving.search import Search
from pipeline.solving.proving.steps import Steps, Written
from pipeline.verification.clauses import clue_clauses, total_clauses
from pipeline.verification.proof_files import CNF_NAME, PROOF_NAME, Claim, Formula

# The patterns of presolve may take this many lemmas, and one more for each so many equations. Past that, as on a
# hyperbolic board with twenty cells to a clue, the solver does better alone.
_BASE_EFFORT = 20_000
_EQUATIONS_PER_LEMMA = 4
_MAX_COUNTER_VARIABLES = 2_000_000
_MAX_COUNTER_PROPAGATIONS = 300_000_000  # for a caller with no time limit


class _Simplified(NamedTuple):
    """After the `lemmas`, the board comes down to the clauses `left` over the cells `kept`; None if it is refuted."""

    lemmas: list[Ints]
    left: list[Ints] | None
    kept: Ints
    defined: Ints


def write_refutation(board: Board, folder: Path, *, presolve: bool = True, patient: bool = False) -> Written:
    """Raises `LimitError` if that is out of reach. A `patient` caller has a time limit, so no search gives up."""
    return _write(board, folder, patient, lambda proof: proof.refute(presolve))


def write_certainties(
    board: Board, certain: Ints, folder: Path, *, presolve: bool = True, patient: bool = False
) -> Written:
    """The same for a board that has a placement, and the DIMACS literals of all its certain cells."""
    return _write(board, folder, patient, lambda proof: proof.derive(certain, presolve))


def _write(board: Board, folder: Path, patient: bool, prove: Callable[["_Proof"], Claim]) -> Written:
    """Neither file is replaced until both are whole."""
    announce("encoding the clues for a proof")
    clauses = list(clue_clauses(board))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    with atomic(folder / PROOF_NAME) as proof:
        steps = Steps(proof)
        claim = prove(_Proof(board, clauses, steps, patient))
        steps.end()
        announce("writing the proof")
        with atomic(folder / CNF_NAME) as cnf:
            cnf.writelines(Formula.of(board, claim, clauses).text())
            return Written(claim.counted is not None, cnf.tell(), proof.tell(), steps.lemmas)


class _Proof:
    """Writes the steps that show one claim, which it returns."""

    def __init__(self, board: Board, clauses: list[Ints], steps: Steps, patient: bool) -> None:
        self._board, self._steps = board, steps
        self._clues = replace(extract(board), total=None)
        self._clauses = clauses
        self._counter_propagations = None if patient else _MAX_COUNTER_PROPAGATIONS

    def refute(self, presolve: bool) -> Claim:
        left = self._clauses
        if presolve and (simplified := _simplified(self._clues)):
            self._steps.add(simplified.lemmas)
            if simplified.left is None:
                return Claim()
            left = simplified.left
            self._steps.add(left)
            self._steps.delete(_ties([*self._clauses, *simplified.lemmas], left, self._clues.num_variables))
        if self._refutes(left):
            return Claim()
        self._steps.start_again()
        order, counter = self._counter()
        if not self._refutes([*self._clauses, *counter], self._counter_propagations):
            raise VerificationError("the board was found inconsistent, but the search for a proof finds a placement")
        return Claim(counted=order)

    def _refutes(self, clauses: list[Ints], max_propagations: int | None = None) -> bool:
        announce("searching for a proof")
        with Search(clauses, max_propagations=max_propagations) as search:
            if is_refuted := search.refutes():
                self._steps.write(search.lines())
            return is_refuted

    def derive(self, certain: Ints, presolve: bool) -> Claim:
        known = list(self._clauses)
        if len(certain) and presolve and (simplified := _simplified(self._clues)):
            if simplified.left is None:
                raise VerificationError("the board was found consistent, but presolve refutes it")
            self._steps.add([*simplified.lemmas, *simplified.left])
            known += simplified.lemmas
            kept, defined = (certain[np.isin(np.abs(certain), of)] for of in (simplified.kept, simplified.defined))
            with self._slackened(list(_ties(known, simplified.left, self._clues.num_variables))):
                unproved = self._derive_units(kept, simplified.left, known)
            unproved = np.concatenate([unproved, self._derive_units(defined, known, known)])
        else:
            unproved = self._derive_units(certain, known, known)
        if not len(unproved):
            return Claim(certain)
        order, counter = self._counter()
        if len(self._derive_units(unproved, [*known, *counter], known, self._counter_propagations)):
            raise VerificationError("a cell was called certain, but the search for a proof finds it either way")
        return Claim(certain, order)

    @contextmanager
    def _slackened(self, ties: list[Ints]) -> Iterator[None]:
        """Meanwhile each clause C stands as "C or z" and "C or not z", which say the same but propagate no cell."""
        spare = self._clues.num_variables + 1
        halves = [np.pad(block, ((0, 0), (0, 1)), constant_values=z) for block in ties for z in (spare, -spare)]
        self._steps.add(halves)
        self._steps.delete(ties)
        yield
        self._steps.add(ties)
        self._steps.delete(halves)

    def _derive_units(
        self, literals: Ints, clauses: list[Ints], known: list[Ints], max_propagations: int | None = None
    ) -> Ints:
        """Returns the literals that do not follow from the clauses, and adds the others to what is `known`."""
        if not len(literals):
            return literals
        announce("proving the certain cells")
        is_open = []
        for own_clauses, asked in batches(clauses, literals):
            with Search(own_clauses, asked=asked, max_propagations=max_propagations) as search:
                is_open.append(search.not_implied(asked))
                self._steps.write(search.lines())
        unproved = np.concatenate(is_open)
        known.append(np.setdiff1d(literals, unproved)[:, None])
        self._steps.add(known[-1:])
        return unproved

    def _counter(self) -> tuple[Ints, list[Ints]]:
        """The order of the cells, and the clauses of the total."""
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


def _ties(clauses: list[Ints], left: list[Ints], cells: int) -> Iterator[Ints]:
    """Those of the clauses that have cells both within the ones `left` and outside them."""
    is_left = np.zeros(1 + cells, bool)
    for block in left:
        is_left[np.abs(block)] = True
    for block in clauses:
        inside = is_left.take(np.abs(block))
        if (is_tie := inside.any(axis=1) & ~inside.all(axis=1)).any():
            yield block[is_tie]
