"""Variables that no row tells apart share a *box*, whose value is how many of them are true.

The eight cells around a lone clue are one box, so its table has one entry where it would have up to seventy.

>>> from pipeline.model.constraints import from_rows
>>> system = from_rows(4, [([0, 1, 2], [1, 1, 1], 1, 1), ([2, 3], [1, 1], 1, 1)])
>>> boxes = boxes_of(system, np.ones(4, np.int64))
>>> boxes.of_variable.tolist(), boxes.sizes.tolist(), list(boxes.system.rows())
([0, 0, 1, 2], [2, 1, 1], [([0, 1], [1, 1], 1, 1), ([1, 2], [1, 1], 1, 1)])
"""

from dataclasses import dataclass

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.model.constraints import Constraints, row_of_terms, row_sums

NO_BOX = -1
_MIXERS = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9  # odd, with their bits well spread
_FOLD = 31


@dataclass(frozen=True, eq=False)
class Boxes:
    """`system` has the rows with boxes for variables. `weights` is what one true variable of a box adds to the total.

    A variable that is in no row has `NO_BOX`.
    """

    of_variable: Ints
    sizes: Ints
    weights: Ints
    system: Constraints

    def variables_of(self, boxes: Ints) -> Bools:
        chosen = np.zeros(len(self.sizes) + 1, bool)  # the last is for `NO_BOX`
        chosen[boxes] = True
        return chosen[self.of_variable]

    def spread(self, values: Ints) -> Bools:
        """Values for the variables: in each box, the first so many are true."""
        order = np.argsort(self.of_variable, kind="stable")[np.count_nonzero(self.of_variable == NO_BOX) :]
        place_in_box = np.arange(len(order)) - np.repeat(np.cumsum(self.sizes) - self.sizes, self.sizes)
        result = np.zeros(len(self.of_variable), bool)
        result[order] = place_in_box < np.repeat(values, self.sizes)
        return result


def boxes_of(system: Constraints, weights: Ints) -> Boxes:
    degrees = np.bincount(system.variables, minlength=system.num_variables)
    leaders = _leaders(system, weights, degrees)
    leads = (leaders == np.arange(len(leaders))) & (degrees > 0)
    of_variable = np.where(degrees > 0, (np.cumsum(leads) - 1)[leaders], NO_BOX)
    stays = leads[system.variables]
    starts = np.concatenate([[0], np.cumsum(row_sums(system, stays.view(np.int8)))])
    count = int(np.count_nonzero(leads))
    rows = Constraints(
        count, starts, of_variable[system.variables[stays]], system.weights[stays], system.low, system.high
    )
    return Boxes(of_variable, np.bincount(of_variable[degrees > 0], minlength=count), weights[leads], rows)


def _leaders(system: Constraints, weights: Ints, degrees: Ints) -> Ints:
    """For each variable, one with the same terms and weight. A hash proposes it, and the terms themselves decide."""
    rows = row_of_terms(system)
    hashes = _mixed(weights)
    np.add.at(hashes, system.variables, _mixed(_mixed(rows + 1) + system.weights))
    _, examples, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    themselves, leaders = np.arange(len(weights)), examples[kinds]
    leaders = np.where((degrees[leaders] == degrees) & (weights[leaders] == weights), leaders, themselves)

    by_variable = np.argsort(system.variables, kind="stable")
    starts = np.cumsum(degrees) - degrees
    leaders_terms = by_variable[np.arange(len(by_variable)) + np.repeat(starts[leaders] - starts, degrees)]
    differs = (rows[by_variable] != rows[leaders_terms]) | (
        system.weights[by_variable] != system.weights[leaders_terms]
    )
    impostors = system.variables[by_variable[differs]]
    leaders[impostors] = impostors
    return leaders


def _mixed(numbers: Ints) -> Ints:
    bits = numbers.astype(np.uint64)
    for mixer in _MIXERS:
        bits *= np.uint64(mixer)
        bits ^= bits >> np.uint64(_FOLD)
    return bits.view(np.int64)
