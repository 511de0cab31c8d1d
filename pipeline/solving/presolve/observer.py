"""Whoever wants to follow presolve step by step, as the writer of a proof does."""

from pipeline.core.arrays import Ints
from pipeline.solving.presolve.rows import Equalities, Rows
from pipeline.solving.presolve.shapes import Copies


class Observer:
    """Is told of each step before anything is built on it, in the variables of that moment. This one does nothing."""

    def rewrites(self, rows: Rows, images: Ints) -> None:
        """The variables of these rows are replaced by their images, and opposite literals cancel."""

    def adds(self, left: Rows, right: Rows, sums: Rows, replacing: Ints) -> None:
        """Equations are added in pairs. The sums that are facts are used, and those numbered in `replacing`."""

    def finds(self, copies: Copies) -> None:
        """What a pattern implies is applied to each of its copies."""

    def renumbers(self, images: Ints, survivors: Ints, rows: Rows) -> None:
        """A step ends with these rows. Old variable v is the new literal `images[v]`, and new v was `survivors[v]`."""

    def meets_impossible_sums(self, left: Rows, right: Rows) -> None:
        """The sum of each of these pairs of equations has no solution."""

    def meets_opposed(self, facts: Equalities) -> None:
        """These facts together make some literal equal to its negation."""


NOBODY = Observer()
