"""What can stand behind a verified answer. The values are those of the columns `verified_by` and `verified_with`."""

from enum import StrEnum
from typing import NamedTuple


class Basis(StrEnum):
    PLACEMENT = "placement"
    PROOF = "proof"
    GENERATOR = "generator"
    SOURCE_CIRCUIT = "source circuit"
    CLUES = "clues"


class Method(StrEnum):
    """The last three are named after the solver library that they use. The others use none."""

    CHECKER = "checker"
    DRATIFY = "dratify"
    CONSTRUCTION = "construction"
    SIMULATION = "simulation"
    ENUMERATION = "enumeration"
    ORTOOLS = "ortools"
    PYSAT = "python-sat"
    GANAK = "pyganak"


class Evidence(NamedTuple):
    """It takes two methods when it is not known which library the answer came from."""

    basis: Basis
    methods: tuple[Method, ...]


PLACEMENT = Evidence(Basis.PLACEMENT, (Method.CHECKER,))
PROOF = Evidence(Basis.PROOF, (Method.DRATIFY,))
GENERATOR = Evidence(Basis.GENERATOR, (Method.CONSTRUCTION,))
