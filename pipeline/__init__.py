"""sweeplab's public Python surface. Anything not named here may change.

Names load on first use, so importing this package loads neither Dask, Hydra, pandas nor a solver.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.formats.boards import read_board, write_board
    from pipeline.formats.circuits import read_circuit
    from pipeline.formats.notes import FormatWarning
    from pipeline.generators.instance import Instance
    from pipeline.model.board import Board
    from pipeline.model.checker import verify
    from pipeline.model.circuit import Circuit
    from pipeline.model.constraints import Constraints
    from pipeline.model.errors import InputError, LimitError, SweeplabError, VerificationError
    from pipeline.model.plugins import Range
    from pipeline.model.tiling import HyperbolicBoard
    from pipeline.records.results import Results, load_results
    from pipeline.reduction import Reduction, reduce
    from pipeline.solving.consistency import Solution, solve
    from pipeline.solving.counting import count
    from pipeline.solving.inference import Inference, infer
    from pipeline.solving.meter import Meter

_HOMES = {
    "formats.boards": ("read_board", "write_board"),
    "formats.circuits": ("read_circuit",),
    "formats.notes": ("FormatWarning",),
    "generators.instance": ("Instance",),
    "model.board": ("Board",),
    "model.checker": ("verify",),
    "model.circuit": ("Circuit",),
    "model.constraints": ("Constraints",),
    "model.errors": ("InputError", "LimitError", "SweeplabError", "VerificationError"),
    "model.plugins": ("Range",),
    "model.tiling": ("HyperbolicBoard",),
    "records.results": ("Results", "load_results"),
    "reduction": ("Reduction", "reduce"),
    "solving.consistency": ("Solution", "solve"),
    "solving.counting": ("count",),
    "solving.inference": ("Inference", "infer"),
    "solving.meter": ("Meter",),
}
__all__ = [
    "Board",
    "Circuit",
    "Constraints",
    "FormatWarning",
    "HyperbolicBoard",
    "Inference",
    "InputError",
    "Instance",
    "LimitError",
    "Meter",
    "Range",
    "Reduction",
    "Results",
    "Solution",
    "SweeplabError",
    "VerificationError",
    "count",
    "infer",
    "load_results",
    "read_board",
    "read_circuit",
    "reduce",
    "solve",
    "verify",
    "write_board",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = value = getattr(import_module(f"{__name__}.{home}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
