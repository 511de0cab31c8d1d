"""The ways in which a count can be reached. The values are those of the column `counting_route`."""

from collections.abc import Collection
from enum import StrEnum


class Route(StrEnum):
    ARITHMETIC = "arithmetic"  # nothing was left to search: no solution, or only cells that no clue constrains
    DECOMPOSITION = "decomposition"
    EXHAUSTIVE = "exhaustive"
    FLOATING_POINT = "floating point"  # beside the decomposition, for probabilities that are not exact
    SOLVER = "solver"  # found no solution, where Ganak would have had to count
    GANAK = "ganak"


def libraries_behind(routes: Collection[str]) -> set[str]:
    """Ganak's route lists the solutions with CaDiCaL where they are few."""
    by_route = {Route.GANAK: {"pyganak", "python-sat"}, Route.SOLVER: {"highspy", "python-sat"}}
    return {library for route, libraries in by_route.items() if route in routes for library in libraries}
