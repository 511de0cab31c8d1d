"""The file beside a reduced board that leads back to its circuit.

It holds the circuit and how it was reduced, the cell behind each input, and a digest of the board's cells,
so that it is never applied to a board it was not made for. Internal names, the places of bits and what
a miter compares are optional keys beside the circuit.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike, write_text
from pipeline.model.board import Board, cells_sha256
from pipeline.model.circuit import Circuit
from pipeline.model.goals import ComparedOutputs

SUFFIX = ".circuit.json"
_VERSION = 1


@dataclass(frozen=True)
class CircuitFile:
    """Input i is true when `probes[i]`, a (row, col, mine) triple, describes the placement."""

    circuit: Circuit
    layout: str
    required: dict[str, bool]
    free: bool
    mines: int | None
    probes: Sequence[tuple[int, int, bool]]
    compared: ComparedOutputs | None = None  # if the circuit is a miter


def path_beside(board_path: PathLike) -> Path:
    return Path(os.fspath(board_path) + SUFFIX)


def write(way: CircuitFile, board: Board, board_path: PathLike) -> None:
    circuit = way.circuit
    content = {
        "version": _VERSION,
        "board_sha256": cells_sha256(board),
        **{key: value for key, value in vars(way).items() if key != "compared"},
        "circuit": {"inputs": circuit.inputs, "gates": circuit.gates, "outputs": circuit.outputs},
    }
    optional = {"names": circuit.names, "places": circuit.places, "compared": way.compared and vars(way.compared)}
    content |= {key: value for key, value in optional.items() if value}
    write_text(path_beside(board_path), json.dumps(content, separators=(",", ":")) + "\n")


def read(board: Board, board_path: PathLike) -> CircuitFile | None:
    """None if there is no such file. Raises `InputError` if it is damaged or belongs to another board."""
    path = path_beside(board_path)
    if not os.path.isfile(path):
        return None
    try:
        content = json.loads(path.read_bytes())
        version, digest = content["version"], content["board_sha256"]
        places = {name: int(place) for name, place in dict(content.get("places", {})).items()}
        circuit = Circuit(**content["circuit"], names=content.get("names", {}), places=places)
        probes = [(int(row), int(col), bool(mine)) for row, col, mine in content["probes"]]
        way = CircuitFile(
            circuit,
            str(content["layout"]),
            dict(content["required"]),
            bool(content["free"]),
            content["mines"],
            probes,
            _compared(content["compared"], circuit) if "compared" in content else None,
        )
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error})") from None
    if version != _VERSION:
        raise InputError(f"{path} has version {version}; upgrade sweeplab to read it")
    if digest != cells_sha256(board):
        raise InputError(f"{path} was written for another board")
    on_board = all(0 <= row < board.rows and 0 <= col < board.cols for row, col, _ in probes)
    if not on_board or len(probes) != len(circuit.inputs) or not way.required.keys() <= circuit.outputs.keys():
        raise InputError(f"{path} is damaged (it names cells or outputs that do not exist)")
    return way


def _compared(content: Any, circuit: Circuit) -> ComparedOutputs:
    outputs = {name: (int(first), int(second)) for name, (first, second) in dict(content["outputs"]).items()}
    signals = range(len(circuit.inputs) + len(circuit.gates))
    if not all(signal in signals for pair in outputs.values() for signal in pair):
        raise ValueError("it compares signals that do not exist")
    return ComparedOutputs(outputs, None if content["frames"] is None else int(content["frames"]))
