"""sweeplab's public Python surface. Anything not named here may change.

Names load on first use, so importing this package loads neither Dask, Hydra, pandas nor a solver.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.base.errors import InputError, LimitError, SweeplabError, VerificationError
    from pipeline.base.plugins import Range, Size
    from pipeline.boards.board import Board
    from pipeline.boards.tiling import HyperbolicBoard
    from pipeline.circuits.circuit import Circuit
    from pipeline.circuits.network import Network
    from pipeline.constraints.linear import Constraints
    from pipeline.formats.boards.files import read_board, write_board
    from pipeline.formats.circuits.files import read_circuit, write_circuit
    from pipeline.formats.notes import FormatWarning
    from pipeline.generators.instance import Instance
    from pipeline.records.results import Results, load_results
    from pipeline.reduction.declaration import Layout, SizeFormula
    from pipeline.reduction.plan import FloorPlan, Stamps
    from pipeline.reduction.reducer import Reduction, reduce
    from pipeline.reduction.tile import Tile
    from pipeline.solving.backend import Backend
    from pipeline.solving.consistency import Solution, solve
    from pipeline.solving.counting.solutions import count
    from pipeline.solving.inference import Inference, infer
    from pipeline.solving.meter import Meter
    from pipeline.verification.placements import verify
    from pipeline.workflows.checking import Proved, check
    from pipeline.workflows.generating import generate
    from pipeline.workflows.rendering import Picture, render
    from pipeline.workflows.running import run

_HOMES = {
    "formats.boards.files": ("read_board", "write_board"),
    "formats.circuits.files": ("read_circuit", "write_circuit"),
    "formats.notes": ("FormatWarning",),
    "generators.instance": ("Instance",),
    "boards.board": ("Board",),
    "verification.placements": ("verify",),
    "circuits.circuit": ("Circuit",),
    "constraints.linear": ("Constraints",),
    "base.errors": ("InputError", "LimitError", "SweeplabError", "VerificationError"),
    "base.plugins": ("Range", "Size"),
    "boards.tiling": ("HyperbolicBoard",),
    "records.results": ("Results", "load_results"),
    "circuits.network": ("Network",),
    "reduction.declaration": ("Layout", "SizeFormula"),
    "reduction.plan": ("FloorPlan", "Stamps"),
    "reduction.tile": ("Tile",),
    "reduction.reducer": ("Reduction", "reduce"),
    "solving.backend": ("Backend",),
    "solving.consistency": ("Solution", "solve"),
    "solving.counting.solutions": ("count",),
    "solving.inference": ("Inference", "infer"),
    "solving.meter": ("Meter",),
    "workflows.checking": ("Proved", "check"),
    "workflows.generating": ("generate",),
    "workflows.rendering": ("Picture", "render"),
    "workflows.running": ("run",),
}
__all__ = [
    "Backend",
    "Board",
    "Circuit",
    "Constraints",
    "FloorPlan",
    "FormatWarning",
    "HyperbolicBoard",
    "Inference",
    "InputError",
    "Instance",
    "Layout",
    "LimitError",
    "Meter",
    "Network",
    "Picture",
    "Proved",
    "Range",
    "Reduction",
    "Results",
    "Size",
    "SizeFormula",
    "Solution",
    "Stamps",
    "SweeplabError",
    "Tile",
    "VerificationError",
    "check",
    "count",
    "generate",
    "infer",
    "load_results",
    "read_board",
    "read_circuit",
    "reduce",
    "render",
    "run",
    "solve",
    "verify",
    "write_board",
    "write_circuit",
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
