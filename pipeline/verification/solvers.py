"""Rules handed to other people's solvers as they are. Each library is imported only when it is asked."""

from typing import Any

from pipeline.core.errors import LimitError
from pipeline.verification.rules import Rule, Rulebook

_MAX_LISTED = 100_000


def _is_clause(rule: Rule) -> bool:
    return rule.least == 1 and rule.most >= len(rule.literals)


def _is_impossible(book: Rulebook) -> bool:
    return any(rule.least > len(rule.literals) or rule.most < 0 for rule in book.rules)


def pysat_satisfiable(book: Rulebook) -> bool:
    from pysat.solvers import Gluecard4

    if _is_impossible(book):
        return False
    with Gluecard4() as solver:
        for rule in book.rules:
            literals = list(rule.literals)
            if _is_clause(rule):
                solver.add_clause(literals)
            elif literals:
                solver.add_atmost(literals, rule.most)
                solver.add_atmost([-literal for literal in literals], len(literals) - rule.least)
        return bool(solver.solve())


def ortools_satisfiable(book: Rulebook) -> bool:
    return listed_by_ortools(book, up_to=1) > 0


def ortools_count(book: Rulebook) -> int:
    if (found := listed_by_ortools(book, up_to=_MAX_LISTED)) == _MAX_LISTED:
        raise LimitError(f"there are {_MAX_LISTED:,} solutions or more, too many to list")
    return found


def listed_by_ortools(book: Rulebook, up_to: int) -> int:
    """The number of solutions, or `up_to` if there are more."""
    from ortools.sat.python import cp_model

    if _is_impossible(book):
        return 0
    model = cp_model.CpModel()
    value: dict[int, Any] = {}
    for variable in range(1, book.variables + 1):
        value[variable] = model.new_bool_var("")
        value[-variable] = ~value[variable]
    for rule in book.rules:
        literals = [value[literal] for literal in rule.literals]
        if _is_clause(rule):
            model.add_bool_or(literals)
        elif literals:
            model.add_linear_constraint(cp_model.LinearExpr.sum(literals), rule.least, rule.most)

    class Lister(cp_model.CpSolverSolutionCallback):  # type: ignore[misc]
        found = 0

        def on_solution_callback(self) -> None:
            self.found += 1
            if self.found == up_to:
                self.stop_search()

    solver, lister = cp_model.CpSolver(), Lister()
    solver.parameters.num_workers = 1
    solver.parameters.enumerate_all_solutions = up_to > 1
    status = solver.solve(model, lister)
    if lister.found < up_to and status not in (cp_model.OPTIMAL, cp_model.INFEASIBLE):
        raise RuntimeError(f"CP-SAT stopped with status {solver.status_name(status)}")
    return min(lister.found, up_to)


def ganak_count(book: Rulebook) -> int:
    """For rules that are all clauses, as a circuit's are."""
    from pyganak import Counter

    assert all(map(_is_clause, book.rules))
    counter = Counter()
    counter.new_vars(book.variables)
    counter.add_clauses([list(rule.literals) for rule in book.rules])
    try:
        return int(counter.count())
    except ValueError:
        raise LimitError("the count has more digits than pyganak can return") from None
