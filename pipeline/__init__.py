"""sweeplab's public Python API. Anything not named here may change.

Names load on first use, so importing this package loads neither Dask, Hydra, pandas nor a solver.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline import model

if TYPE_CHECKING:
    from pipeline.core.errors import (
        InputError as InputError,
        LimitError as LimitError,
        SweeplabError as SweeplabError,
        VerificationError as VerificationError,
    )
    from pipeline.core.plugins import Range as Range, Size as Size
    from pipeline.formats.boards.files import read_board as read_board, write_board as write_board
    from pipeline.formats.circuits.files import read_circuit as read_circuit, write_circuit as write_circuit
    from pipeline.formats.io import FormatWarning as FormatWarning
    from pipeline.generators import Instance as Instance
    from pipeline.model.board import Board as Board
    from pipeline.model.circuit import Circuit as Circuit
    from pipeline.model.constraints import Constraints as Constraints
    from pipeline.model.network import Network as Network
    from pipeline.model.play import Move as Move
    from pipeline.model.tiling import HyperbolicBoard as HyperbolicBoard
    from pipeline.records.reader import Results as Results, load_results as load_results
    from pipeline.reduction.layouts import Layout as Layout, SizeFormula as SizeFormula
    from pipeline.reduction.plan import FloorPlan as FloorPlan, Stamps as Stamps
    from pipeline.reduction.reducer import Reduction as Reduction, reduce as reduce
    from pipeline.reduction.tile import Tile as Tile
    from pipeline.solving.backends import Backend as Backend
    from pipeline.solving.count import count as count
    from pipeline.solving.infer import Inference as Inference, infer as infer
    from pipeline.solving.meter import Meter as Meter
    from pipeline.solving.solve import Solution as Solution, solve as solve
    from pipeline.verification.placements import verify as verify
    from pipeline.workflows.boards import Proved as Proved, check as check
    from pipeline.workflows.circuits import generate as generate
    from pipeline.workflows.play import PlayedGame as PlayedGame, Score as Score, play as play
    from pipeline.workflows.render import Picture as Picture, render as render
    from pipeline.workflows.runs import run as run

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
    "pipeline.model.play.Move",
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
    "pipeline.workflows.play.PlayedGame",
    "pipeline.workflows.play.Score",
    "pipeline.workflows.play.play",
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


def _draw_thumbnail(board: "Board") -> bytes:
    from pipeline.pictures.images import thumbnail

    return thumbnail(board)


model.draw_thumbnail = _draw_thumbnail  # so that a board can show itself in a notebook without importing `pictures`
