"""sweeplab's public Python surface. Anything not named here may change.

Names load on first use, so importing this package loads neither Dask, Hydra, pandas nor a solver.
"""

# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.core.errors import InputError, LimitError, SweeplabError, VerificationError
    from pipeline.core.plugins import Range, Size
    from pipeline.formats.boards.files import read_board, write_board
    from pipeline.formats.circuits.files import read_circuit, write_circuit
    from pipeline.formats.io import FormatWarning
    from pipeline.generators import Instance
    from pipeline.model.board import Board
    from pipeline.model.circuit import Circuit
    from pipeline.model.constraints import Constraints
    from pipeline.model.network import Network
    from pipeline.model.tiling import HyperbolicBoard
    from pipeline.records.reader import Results, load_results
    from pipeline.reduction.layouts import Layout, SizeFormula
    from pipeline.reduction.plan import FloorPlan, Stamps
    from pipeline.reduction.reducer import Reduction, reduce
    from pipeline.reduction.tile import Tile
    from pipeline.solving.backends import Backend
    from pipeline.solving.count import count
    from pipeline.solving.infer import Inference, infer
    from pipeline.solving.meter import Meter
    from pipeline.solving.solve import Solution, solve
    from pipeline.verification.placements import verify
    from pipeline.workflows.boards import Proved, check
    from pipeline.workflows.circuits import generate
    from pipeline.workflows.render import Picture, render
    from pipeline.workflows.runs import run

_PUBLIC = (
    "pipeline.core.errors.InputError",
    "pipeline.core.errors.LimitError",
    "pipeline.core.errors.SweeplabError",
    "pipeline.core.errors.VerificationError",
    "pipeline.core.plugins.Range",
    "pipeline.core.plugins.Size",
    "pipeline.model.board.Board",
    "pipeline.model.tiling.HyperbolicBoard",
    "pipeline.model.circuit.Circuit",
    "pipeline.model.network.Network",
    "pipeline.model.constraints.Constraints",
    "pipeline.formats.boards.files.read_board",
    "pipeline.formats.boards.files.write_board",
    "pipeline.formats.circuits.files.read_circuit",
    "pipeline.formats.circuits.files.write_circuit",
    "pipeline.formats.io.FormatWarning",
    "pipeline.generators.Instance",
    "pipeline.records.reader.Results",
    "pipeline.records.reader.load_results",
    "pipeline.reduction.layouts.Layout",
    "pipeline.reduction.layouts.SizeFormula",
    "pipeline.reduction.plan.FloorPlan",
    "pipeline.reduction.plan.Stamps",
    "pipeline.reduction.reducer.Reduction",
    "pipeline.reduction.reducer.reduce",
    "pipeline.reduction.tile.Tile",
    "pipeline.solving.backends.Backend",
    "pipeline.solving.solve.Solution",
    "pipeline.solving.solve.solve",
    "pipeline.solving.count.count",
    "pipeline.solving.infer.Inference",
    "pipeline.solving.infer.infer",
    "pipeline.solving.meter.Meter",
    "pipeline.verification.placements.verify",
    "pipeline.workflows.boards.Proved",
    "pipeline.workflows.boards.check",
    "pipeline.workflows.circuits.generate",
    "pipeline.workflows.render.Picture",
    "pipeline.workflows.render.render",
    "pipeline.workflows.runs.run",
)

if not TYPE_CHECKING:
    _MODULES = {name: module for module, _, name in (path.rpartition(".") for path in _PUBLIC)}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(_MODULES[name]), name)
        return value

    def __dir__() -> list[str]:
        return __all__
