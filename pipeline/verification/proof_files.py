"""The two files of a proof: `board.cnf`, and a DRAT refutation of it in `proof.drat`.

The clauses follow from the board and a *claim*. The claim stands in the comments of `board.cnf`, and is all that
`check` takes from that file.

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

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.core.arrays import Ints, clause_lines
from pipeline.core.errors import VerificationError
from pipeline.model.board import Board
from pipeline.verification.clauses import clue_clauses, total_clauses

CNF_NAME = "board.cnf"
PROOF_NAME = "proof.drat"

_NUMBERS_PER_LINE = 16  # checkers limit the length of a comment


@dataclass(frozen=True, eq=False)
class Claim:
    """That the `certain` DIMACS literals hold in every placement; or, if that is None, that there is no placement.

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
            yield from _listed("certain", self.certain)
        if self.counted is not None:
            yield "the mine total follows the clues, as a sequential counter over the cells in this order"
            yield from _listed("counted", self.counted)

    @classmethod
    def in_comments(cls, comments: bytes) -> "Claim":
        return cls(_list_in(comments, b"certain"), _list_in(comments, b"counted"))


def _listed(key: str, numbers: Ints) -> Iterator[str]:
    for start in range(0, max(len(numbers), 1), _NUMBERS_PER_LINE):
        yield " ".join([key, *map(str, numbers[start : start + _NUMBERS_PER_LINE].tolist())])


def _list_in(comments: bytes, key: bytes) -> Ints | None:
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
        """`clues` are the board's `clue_clauses`, if the caller has them."""
        covered = board.num_unrevealed
        blocks = list(clue_clauses(board) if clues is None else clues)
        if claim.counted is not None:
            if board.mines is None:
                raise VerificationError("the claim rests on a mine total, and this board has none")
            if not np.array_equal(np.sort(claim.counted), np.arange(1, covered + 1)):
                raise VerificationError(f"the claim does not count each of this board's {covered:,} covered cells once")
            blocks += total_clauses(claim.counted, board.mines - board.num_flags)
        if claim.certain is not None:
            cells = np.abs(claim.certain.astype(np.int64))
            if ((cells < 1) | (cells > covered)).any() or len(np.unique(cells)) < len(cells):
                raise VerificationError("the claim names a cell twice, or one that is not covered on this board")
            blocks.append(-claim.certain[None, :])
        return cls(claim, max([covered, *(int(np.abs(block).max(initial=0)) for block in blocks)]), blocks)

    def text(self) -> Iterator[bytes]:
        yield "".join(f"c {comment}\n" for comment in self.claim.comments()).encode()
        yield from self.text_without_comments()

    def text_without_comments(self) -> Iterator[bytes]:
        yield b"p cnf %d %d\n" % (self.variables, sum(map(len, self.blocks)))
        for block in self.blocks:
            yield from clause_lines(block)
