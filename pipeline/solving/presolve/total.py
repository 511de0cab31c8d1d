"""The board's mine total, carried through presolve as a weighted sum.

It is kept out of the rows, where it would overlap with all of them.

Invariant: a solution of the rows has the right number of mines exactly if its weighted sum is `target`.

Three cells hold two mines. Once x2 is known to be NOT x1, those two hold one whatever x1 is, and x3 holds the other:

>>> total = RunningTotal(np.array([0, 1, 1, 1]), target=2)
>>> total.substitute(np.array([0, 2, 3, 4]), variables=3)  # x3 is now called x2
>>> total.weights.tolist(), total.target
([0, 0, 1], 1)
"""

from dataclasses import dataclass

import numpy as np

from pipeline.core.arrays import Ints, chunks
from pipeline.core.logic import is_negated, sign_of, variable_of


@dataclass(eq=False)
class RunningTotal:
    """`weights` has an entry for each variable. That of the constant variable 0 is 0.

    A weight w on NOT x is w * (1 - x): a weight -w on x, and a constant w that comes off the target.
    """

    weights: Ints
    target: int

    @classmethod
    def of_cells(cls, images: Ints, variables: int, mines: int) -> "RunningTotal":
        """Each cell weighs 1, and cell v is the literal `images[v]` of one of the `variables`."""
        total = cls(np.ones(len(images), np.int8), mines)
        total.substitute(images, variables)
        return total

    def remove(self, weights: Ints, literals: Ints) -> None:
        """Take out the terms `weights[i]` times each of `literals[i]`, which are all that their variables weigh.

        Only their constants go now. The rest goes at the next `substitute`, which must send those variables to `FALSE`.
        """
        self.target += int(weights @ is_negated(literals).sum(axis=1))

    def add(self, weights: Ints, literals: Ints) -> None:
        """Put the terms `weights[i]` times `literals[i]` into the sum."""
        terms = (weights * sign_of(literals)).astype(np.int64, copy=False)
        np.add.at(self.weights, variable_of(literals).astype(np.intp), terms)
        self.target -= int((weights * is_negated(literals)).sum())

    def substitute(self, images: Ints, variables: int) -> None:
        """Replace each variable by its image, a literal of one of the new `variables`."""
        old_weights, self.weights = self.weights, np.zeros(variables, np.int64)
        for span in chunks(len(images)):
            self.add(old_weights[span], images[span])
        self.weights[0] = 0
