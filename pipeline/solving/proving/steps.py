"""The text of a DRAT proof, as it goes into its file."""

from collections.abc import Iterable
from typing import IO, NamedTuple

from pipeline.core.arrays import Ints, clause_lines

_EMPTY_CLAUSE = b"0\n"


class Written(NamedTuple):
    """The size of a finished proof and of its clauses."""

    uses_total: bool
    cnf_bytes: int
    proof_bytes: int
    lemmas: int


class Steps:
    r"""A proof ends with its first empty clause, and whatever comes after that is dropped.

    >>> import io, numpy as np
    >>> steps = Steps(stream := io.BytesIO())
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
        """Each piece is of whole lines."""
        for text in pieces:
            if self._has_ended:
                return
            if (end := (b"\n" + text).find(b"\n" + _EMPTY_CLAUSE)) >= 0:
                text, self._has_ended = text[: end + len(_EMPTY_CLAUSE)], True
            self._stream.write(text)
            self.lemmas += text.count(b"\n") - text.count(b"d")

    def end(self) -> None:
        """Propagation must meet a conflict by now."""
        self.write([_EMPTY_CLAUSE])

    def start_again(self) -> None:
        self._stream.seek(0)
        self._stream.truncate()
        self._has_ended, self.lemmas = False, 0
