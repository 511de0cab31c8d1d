"""The order in which the mine total counts the cells.

To refute a total, a solver has to learn how many mines the first so many cells can hold. That takes few lemmas if few
clues straddle each point of the order. So cells that presolve merges stand together, each component is swept from one
end to the other, and the cells that no clue touches come last.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from pipeline.core.arrays import Ints
from pipeline.core.logic import variable_of
from pipeline.model.constraints import Clues
from pipeline.solving.classes import identity, mapped
from pipeline.solving.presolve.presolved import presolve


def counting_order(clues: Clues) -> Ints:
    """The DIMACS variables of all covered cells. The clues have no total, and have a solution."""
    reduced = presolve(clues, lightly=True)
    if reduced is None or not clues.num_variables:
        return np.arange(1, 1 + clues.num_variables, dtype=np.int32)
    system = reduced.problem.system
    literals = identity(1 + clues.num_variables)
    for entry in reduced.trail:
        literals = mapped(entry.images, literals)
    ranks = np.zeros(1 + system.num_variables, np.intp)  # the constant's stays 0
    if system.num_variables:
        shape = len(system), system.num_variables
        members = csr_array((np.ones(len(system.variables), np.int32), system.variables, system.starts), shape=shape)
        swept = reverse_cuthill_mckee((members.T @ members).tocsr(), symmetric_mode=True)
        ranks[1 + swept] = 1 + np.arange(len(swept))
        ranks[1:][reduced.problem.loose()] += len(swept)
    return 1 + np.argsort(ranks.take(variable_of(literals[1:])), kind="stable").astype(np.int32)
