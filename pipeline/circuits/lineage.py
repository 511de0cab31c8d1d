"""What the signals of a network stand for in the circuit that it came from.

Only a page needs this, so a network has a lineage only if it is asked for. Whatever translates such a network into
another hands the lineage on.

The circuit's signal 2 is the negation of the network's signal 3, which a translation makes its own signal 5:

>>> lineage = Lineage([Descent(literal=7, kinship=Kinship.SAME, origin=2)])
>>> [(one.literal, one.origin) for one in lineage.translated([(3, 10)]).descents]
[(11, 2)]
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from pipeline.base.literals import FALSE, is_negated, literal_of, negated_if, variable_of

NO_ORIGIN = -1


class Kinship(IntEnum):
    """Of a network's literal to a signal of the circuit."""

    SAME = 1  # it has the signal's value, for all inputs
    PIECE = 2  # it is a step on the way to that value
    CHECK = 3  # it helps to hold a variable to that value; with `NO_ORIGIN`, to hold all such variables


class Descent(NamedTuple):
    """`origin` is a signal of the circuit, or the number after its last, which stands for the goal."""

    literal: int
    kinship: Kinship
    origin: int


@dataclass(frozen=True)
class Lineage:
    descents: Sequence[Descent]

    @classmethod
    def of(cls, literals: Iterable[int]) -> "Lineage":
        """From the literal of each origin in turn, in a network that made its gates in that order.

        So the signals that come between the newest so far and an origin's own are pieces of that origin.
        """
        descents, newest = [], 0
        for origin, literal in enumerate(literals):
            between = range(newest + 1, variable_of(literal))
            descents += [Descent(literal_of(signal), Kinship.PIECE, origin) for signal in between]
            descents.append(Descent(literal, Kinship.SAME, origin))
            newest = max(newest, variable_of(literal))
        return cls(descents)

    def translated(self, copies: Iterable[tuple[int, int]], checks: Iterable[tuple[int | None, int]] = ()) -> "Lineage":
        """The lineage of another network. Each of `copies` is a signal of this one, and an equal literal of that one.

        Each of `checks` is a signal of this one, or None for all, and a literal that checks a variable for it.
        """
        by_signal = self._by_signal()
        descents = [
            descent._replace(literal=negated_if(copy, is_negated(descent.literal)))
            for signal, copy in [(variable_of(FALSE), FALSE), *copies]
            for descent in by_signal[signal]
        ]
        for checked, literal in checks:
            known = [] if checked is None else by_signal[checked]
            descents.append(Descent(literal, Kinship.CHECK, known[0].origin if known else NO_ORIGIN))
        return Lineage(descents)

    def with_pieces(self, pieces: Iterable[tuple[int, int]]) -> "Lineage":
        """Each of `pieces` is a signal, and a literal that belongs to it although it is no step on the way to it."""
        by_signal = self._by_signal()
        added = (Descent(piece, Kinship.PIECE, one.origin) for whole, piece in pieces for one in by_signal[whole][:1])
        return Lineage([*self.descents, *added])

    def _by_signal(self) -> defaultdict[int, list[Descent]]:
        by_signal = defaultdict(list)
        for descent in self.descents:
            by_signal[variable_of(descent.literal)].append(descent)
        return by_signal
