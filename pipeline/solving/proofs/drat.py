"""The text of a DRAT proof, and the part of it that CaDiCaL finds.

Clauses here are in DIMACS literals, and come in *blocks*: arrays with one clause in each row.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple, Self

import numpy as np

from pipeline.core.arrays import Ints, clause_lines, concat_flat, groups
from pipeline.core.errors import LimitError
from pipeline.model.cnf import Cnf
from pipeline.model.logic import sign_of, variable_of
from pipeline.solving.union_find import connected_components

_EMPTY_CLAUSE = b"0\n"


class ProofSize(NamedTuple):
    """The size of a finished proof and of its clauses, and whether it needs the mine total."""

    uses_total: bool
    cnf_bytes: int
    proof_bytes: int
    lemmas: int


class DratWriter:
    r"""Writes the steps of a proof. A proof ends with its first empty clause, and any later step is dropped.

    >>> import io, numpy as np
    >>> steps = DratWriter(stream := io.BytesIO())
    >>> steps.add([np.array([[1, -2]])])
    >>> steps.write([b"d 1 -2 0\n0\n3 0\n"])
    >>> steps.end()
    >>> stream.getvalue(), steps.lemmas
    (b'1 -2 0\nd 1 -2 0\n0\n', 2)
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._has_ended = False
        self.lemmas = 0

    def add(self, blocks: Iterable[Ints]) -> None:
        for block in blocks:
            self.write(clause_lines(block))

    def delete(self, blocks: Iterable[Ints]) -> None:
        for block in blocks:
            self.write(clause_lines(block, b"d "))

    def write(self, pieces: Iterable[bytes]) -> None:
        """Write steps that are already text. Each piece consists of whole lines."""
        for text in pieces:
            if self._has_ended:
                return
            if (end := (b"\n" + text).find(b"\n" + _EMPTY_CLAUSE)) >= 0:
                text, self._has_ended = text[: end + len(_EMPTY_CLAUSE)], True
            self._stream.write(text)
            self.lemmas += text.count(b"\n") - text.count(b"d")

    def end(self) -> None:
        """Add the empty clause. Unit propagation must reach a conflict by now."""
        self.write([_EMPTY_CLAUSE])

    def restart(self) -> None:
        """Discard everything that has been written."""
        self._stream.seek(0)
        self._stream.truncate()
        self._has_ended, self.lemmas = False, 0


# The solver's part

MAX_SPOOLED_BYTES = 10**9  # the text is about twice as long
_CONFLICTS_PER_CALL = 10_000  # the limits are checked between calls
_PIECE_BYTES = 1 << 20

# Questions about single cells go to an older CaDiCaL, since python-sat makes each call of ours cost a pass over all
# variables. It may remove no clause: a later question would bring that back, which no line of a proof could justify.
_INCREMENTAL_SOLVER = "cadical153"
_NO_REMOVALS = {"elim": 0, "decompose": 0}

# In binary DRAT a step is a mark, its literals and a 0. A number has seven bits to a byte, the lowest first, and the
# high bit says that more follow.
_DELETION = ord("d")
_DIGIT_BITS = 7
_MORE = 1 << _DIGIT_BITS

# No cell has these numbers. They stand for "d" and the closing 0 until the text is made.
_START_OF_DELETION, _END_OF_STEP = 2**31 - 1, 2**31 - 2


class ProofSearch:
    """Runs CaDiCaL with proof logging. It raises `LimitError` past `max_propagations`, or if the proof is too long.

    The solver gets only the variables that its clauses use, numbered without gaps. It spools its proof to a file in
    binary DRAT, which is read back in pieces and translated to the numbers of the board's cells. Its lemmas follow by
    unit propagation from the clauses that it was given, and so they also follow in a checker that has more clauses.
    """

    def __init__(
        self, clauses: Sequence[Ints], *, asked: Ints | None = None, max_propagations: int | None = None
    ) -> None:
        """`asked` lists the literals that `find_not_implied` may get. With it, the proof deletes none of `clauses`."""
        from pysat.solvers import Solver

        from pipeline.solving.backends.sat import CADICAL

        self._max_propagations = max_propagations
        self._cells = _used_variables([*clauses, *([] if asked is None else [asked])])  # by solver variable
        self._numbers = np.zeros(self._cells[-1] + 1, np.int32)
        self._numbers[self._cells] = np.arange(len(self._cells))
        self._solver = Solver(name=CADICAL if asked is None else _INCREMENTAL_SOLVER, with_proof=True)
        self._longest_kept = 0  # no clause up to this length is deleted
        if asked is not None:
            self._solver.configure(_NO_REMOVALS)
            self._longest_kept = max((block.shape[1] for block in clauses), default=0)
        add_clause = self._solver.solver.add_clause
        for block in clauses:
            for clause in Cnf(0, [self._to_solver_numbers(block)]) if block.shape[1] else [()] * len(block):
                add_clause(clause)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._solver.delete()

    def _to_solver_numbers(self, literals: Ints) -> Ints:
        return self._numbers.take(np.abs(literals)) * np.sign(literals)

    def refutes(self) -> bool:
        return not self._has_solution([])

    def find_not_implied(self, literals: Ints) -> Ints:
        """Return the literals that are false in some solution. The proof derives each of the others as a unit."""
        own = self._to_solver_numbers(literals)
        is_unproved = np.zeros(len(literals), bool)
        for place, literal in enumerate(own.tolist()):
            if not is_unproved[place] and self._has_solution([-literal]):
                is_unproved |= np.isin(-own, self._solver.get_model())
                is_unproved[place] = True
        return literals[is_unproved]

    def _has_solution(self, assumptions: list[int]) -> bool:
        while True:
            self._solver.conf_budget(_CONFLICTS_PER_CALL)
            answer: bool | None = self._solver.solve_limited(assumptions)
            limit = self._max_propagations
            if limit is not None and self._solver.accum_stats()["propagations"] > limit:
                raise LimitError(
                    f"the search found no proof within {limit:,} propagations; set a timeout to limit it by time"
                    " instead"
                )
            if answer is not None:
                return answer
            if os.fstat(self._solver.solver.prfile.fileno()).st_size > MAX_SPOOLED_BYTES:
                raise LimitError(f"the solver's part of the proof is past the limit of {MAX_SPOOLED_BYTES:,} bytes")

    def lines(self) -> Iterator[bytes]:
        """Yield the proof so far as text. python-sat's own `get_proof` would hold all of it as Python strings."""
        import pysolvers

        spool = self._solver.solver.prfile
        pysolvers.flushpr(self._solver.solver.prfp)
        done = 0
        size = _PIECE_BYTES
        while piece := os.pread(spool.fileno(), size, done):
            whole = piece.rfind(b"\0") + 1
            if not whole:  # one step is longer than the piece
                size *= 2
                continue
            yield self._binary_to_text(piece[:whole])
            done += whole

    def _binary_to_text(self, steps: bytes) -> bytes:
        numbers = _decode_numbers(steps)
        (ends,) = (numbers == 0).nonzero()
        spans = np.diff(ends, prepend=-1)  # each with its mark and its 0
        marks = ends + 1 - spans
        is_deletion = numbers[marks] == _DELETION
        is_written = np.repeat(~is_deletion | (spans - 2 > self._longest_kept), spans)
        is_written[marks[~is_deletion]] = False
        words = self._cells.take(variable_of(numbers), mode="clip") * sign_of(numbers)
        words[marks], words[ends] = _START_OF_DELETION, _END_OF_STEP
        words = words[is_written]
        text = b"%d " * len(words) % tuple(words.tolist())
        return text.replace(b"%d" % _START_OF_DELETION, b"d").replace(b"%d " % _END_OF_STEP, b"0\n")


def _used_variables(blocks: Sequence[Ints]) -> Ints:
    """Return 0, followed by the variables that the clauses use, in ascending order."""
    is_used = np.zeros(1 + max((int(np.abs(block).max(initial=0)) for block in blocks), default=0), bool)
    is_used[0] = True
    for block in blocks:
        is_used[np.abs(block)] = True
    return np.flatnonzero(is_used).astype(np.int32)


def _decode_numbers(steps: bytes) -> Ints:
    r"""Decode the variable-length numbers of binary DRAT.

    >>> _decode_numbers(b"a\x05\x81\x01\x00").tolist()
    [97, 5, 129, 0]
    """
    digits = np.frombuffer(steps, np.uint8)
    (starts,) = np.append(True, digits[:-1] < _MORE).nonzero()
    places = np.arange(len(digits)) - np.repeat(starts, np.diff(starts, append=len(digits)))
    return np.add.reduceat((digits % _MORE).astype(np.int64) << _DIGIT_BITS * places, starts)


# Splitting questions by component

_VARIABLES_PER_BATCH = 2000
_NO_BATCH = -1


def split_by_component(clauses: Sequence[Ints], asked: Ints) -> Iterator[tuple[list[Ints], Ints]]:
    """Yield batches of whole components: their clauses, and the `asked` literals in them. No clause may be empty.

    A solver that is asked about one cell may assign all its other variables first. With a separate solver for each
    batch, a question about a board of a million cells costs no more than one about a small board.

    >>> clauses = [np.array([[1, 2], [3, 4]]), np.array([[-2]])]
    >>> ((blocks, asked),) = split_by_component(clauses, np.array([1]))
    >>> [block.tolist() for block in blocks], asked.tolist()
    ([[[-2]], [[1, 2]]], [1])
    """
    blocks = _group_by_length(clauses)
    batch_of = _batch_numbers(blocks, asked)
    clauses_of = defaultdict(list)
    for block in blocks:
        for batch, chosen in groups(batch_of.take(np.abs(block[:, 0]))):
            if batch != _NO_BATCH:
                clauses_of[batch].append(block[chosen])
    for batch, chosen in groups(batch_of.take(np.abs(asked))):
        yield clauses_of.pop(batch, []), asked[chosen]


def _group_by_length(clauses: Sequence[Ints]) -> list[Ints]:
    alike = defaultdict(list)
    for block in clauses:
        alike[block.shape[1]].append(block)
    return [np.concatenate(alike[length]) for length in sorted(alike)]


def _batch_numbers(blocks: list[Ints], asked: Ints) -> Ints:
    """Return the batch of each variable, which is `_NO_BATCH` if nothing is asked about its component."""
    count = 1 + max(int(np.abs(literals).max(initial=0)) for literals in [asked, *blocks])
    left = np.abs(concat_flat(block[:, :-1] for block in blocks))
    right = np.abs(concat_flat(block[:, 1:] for block in blocks))
    labels = connected_components(count, left, right)
    wanted = np.unique(labels.take(np.abs(asked)))
    by_label = np.full(count, _NO_BATCH)
    by_label[wanted] = np.bincount(labels).take(wanted).cumsum() // _VARIABLES_PER_BATCH
    return by_label.take(labels)
