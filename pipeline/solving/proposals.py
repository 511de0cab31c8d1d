"""Solutions of a problem's rows, whatever its total, that have as many wanted values as can be found."""

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.model.cnf import encode
from pipeline.model.constraints import restricted
from pipeline.solving.auto.choosing import modest_effort
from pipeline.solving.backends.sat import CADICAL, loaded, model_of
from pipeline.solving.diagram import descent
from pipeline.solving.diagram.building import TooWide, diagram_of
from pipeline.solving.meter import Meter
from pipeline.solving.problem import Problem


class Proposer(ExitStack):
    """A diagram gives the very best solution. Else one incremental CaDiCaL is told to prefer the wanted values.

    `known` is a solution with no wanted value. Proposals stay close to it, so that their totals do too.
    """

    def __init__(self, problem: Problem, known: Bools, meter: Meter, may_use_diagram: bool) -> None:
        super().__init__()
        self._problem, self.known, self._meter, self._may_use_diagram = problem, known, meter, may_use_diagram
        self._is_loose = problem.loose()
        self._solver: Any = None

    def solution_with(self, wanted: Bools) -> Bools | None:
        """With at least one value of `wanted[value, variable]`, or None if there is none.

        Values that turn out to be in no solution are struck from `wanted`. Later calls may want only fewer.
        """
        has_wish = wanted.any(axis=0)
        wishes = has_wish & ~self._is_loose
        values = self._of_rows(wishes) if wishes.any() else None
        if values is None:
            wanted[:, wishes] = False
            if not wanted.any():
                return None
            values = self.known
        return np.where(self._is_loose, self.known ^ has_wish, values)

    def _of_rows(self, wishes: Bools) -> Bools | None:
        if self._may_use_diagram:
            with suppress(TooWide), self._meter.stage("solve"):
                gains = np.where(wishes, np.where(self.known, -1, 1), 0)
                diagram = diagram_of(self._problem.system, gains, modest_effort(self._problem))
                assert diagram is not None
                values = descent.extreme(diagram, greatest=True)
                return values if (wishes & (values != self.known)).any() else None
            self._may_use_diagram = False
        if self._solver is None:
            self._load(wishes)
        # The clause of the wanted values holds only while its own variable is assumed.
        own_wishes = wishes[self._loaded]
        preferred = np.arange(1, len(self._loaded) + 1) * np.where(self.known[self._loaded] ^ own_wishes, 1, -1)
        self._last_variable += 1
        self._solver.add_clause([-self._last_variable, *preferred[own_wishes].tolist()])
        self._solver.set_phases(preferred.tolist())
        with self._meter.stage("solve"):
            if not self._solver.solve([self._last_variable]):
                return None
        values = self.known.copy()
        values[self._loaded] = model_of(self._solver, len(self._loaded))
        self._solver.add_clause([-self._last_variable])
        return values

    def _load(self, wishes: Bools) -> None:
        """The solver's variable i + 1 is `_loaded[i]`."""
        is_loaded = self._problem.components_with(wishes)
        self._loaded = np.flatnonzero(is_loaded)
        with self._meter.stage("encode"):
            system = self._problem.rows_within(is_loaded)
            cnf = encode(restricted(system, np.arange(len(system)), self._loaded))
        self._meter.add(encoded_variables=cnf.variables, encoded_constraints=len(cnf))
        with self._meter.stage("load"):
            # A lucky guess, such as all false, would come before the preferred values.
            self._solver = self.enter_context(loaded(CADICAL, cnf, {"lucky": 0}))
        self.callback(lambda: self._meter.add(**self._solver.accum_stats()))
        self._last_variable = cnf.variables
