"""What a generator returns."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from pipeline.model.board import Board
from pipeline.model.circuit import Circuit

Subject = TypeVar("Subject", bound=Circuit | Board, covariant=True)


@dataclass(frozen=True)
class Instance(Generic[Subject]):
    """A circuit, whose outputs are all required to be true, or a board.

    `consistent` is the answer where the generator knows it by construction. A generator's return
    annotation, `Instance[Circuit]` or `Instance[Board]`, tells the plan whether layouts apply to it.
    """

    subject: Subject
    consistent: bool | None = None
