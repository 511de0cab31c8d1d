"""The ways in which a count can be reached. The values are those of the column `counting_route`."""

from collections.abc import Collection
from enum import StrEnum


class Route(StrEnum):
    ARITHMETIC = "arithmetic"  # nothing was left to search: no solution, or only cells that no clue constrains
    DECOMPOSITION = "decomposition"
    EXHAUSTIVE = "exhaustive"
    FLOATING_POINT = "floating point"  # beside the decomposition, for probabilities that are not exact
    GANAK = "ganak"


def libraries_behind(routes: Collection[str]) -> set[str]:
    """Ganak's route lists the solutions with CaDiCaL where they are few."""
    return {"pyganak", "python-sat"} if Route.GANAK in routes else set()
