"""The `BOARD.circuit.json` file that accompanies a reduced board, and maps its solutions back to circuit inputs.

It holds the circuit, the options of the reduction and the cell that each input is read from. A digest of the board's
cells keeps it from being used with any other board. Internal names, the places of bits in words, the outputs that a
miter compares, and `inference` are optional keys.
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
    """The content of a circuit file.

    `probes[i]` is a (row, col, mine) triple. Input i is true if that cell's value in a placement equals `mine`.
    """

    circuit: Circuit
    layout: str
    required: dict[str, bool]
    free: bool
    mines: int | None
    probes: Sequence[tuple[int, int, bool]]
    compared: ComparedOutputs | None = None  # if the circuit is a miter
    inference: bool = False

    def fits_total(self, board: Board) -> bool:
        """Return whether the board has its original mine total, or none. The circuit says nothing about another."""
        return board.mines in (None, self.mines)


def path_beside(board_path: PathLike) -> Path:
    return Path(os.fspath(board_path) + SUFFIX)


def write(record: CircuitFile, board: Board, board_path: PathLike) -> None:
    circuit = record.circuit
    content = {
        "version": _VERSION,
        "board_sha256": cells_sha256(board),
        **{key: value for key, value in vars(record).items() if key not in ("compared", "inference")},
        "circuit": {"inputs": circuit.inputs, "gates": circuit.gates, "outputs": circuit.outputs},
    }
    optional = {"names": circuit.names, "places": circuit.places, "compared": record.compared and vars(record.compared)}
    content |= {key: value for key, value in (optional | {"inference": record.inference}).items() if value}
    write_text(path_beside(board_path), json.dumps(content, separators=(",", ":")) + "\n")


def read(board: Board, board_path: PathLike) -> CircuitFile | None:
    """Return the circuit file beside a board, or None. Raise `InputError` if it is damaged or is for another board."""
    path = path_beside(board_path)
    if not os.path.isfile(path):
        return None
    try:
        content = json.loads(path.read_bytes())
        version, digest = content["version"], content["board_sha256"]
        places = {name: int(place) for name, place in dict(content.get("places", {})).items()}
        circuit = Circuit(**content["circuit"], names=content.get("names", {}), places=places)
        probes = [(int(row), int(col), bool(mine)) for row, col, mine in content["probes"]]
        record = CircuitFile(
            circuit,
            str(content["layout"]),
            dict(content["required"]),
            bool(content["free"]),
            content["mines"],
            probes,
            _read_compared(content["compared"], circuit) if "compared" in content else None,
            bool(content.get("inference")),
        )
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error})") from None
    if version != _VERSION:
        raise InputError(f"{path} has version {version}; upgrade sweeplab to read it")
    if digest != cells_sha256(board):
        raise InputError(f"{path} was written for another board")
    on_board = all(0 <= row < board.rows and 0 <= col < board.cols for row, col, _ in probes)
    if not on_board or len(probes) != len(circuit.inputs) or not record.required.keys() <= circuit.outputs.keys():
        raise InputError(f"{path} is damaged (it names cells or outputs that do not exist)")
    return record


def _read_compared(content: Any, circuit: Circuit) -> ComparedOutputs:
    outputs = {name: (int(first), int(second)) for name, (first, second) in dict(content["outputs"]).items()}
    signals = range(len(circuit.inputs) + len(circuit.gates))
    if not all(signal in signals for pair in outputs.values() for signal in pair):
        raise ValueError("it compares signals that do not exist")
    return ComparedOutputs(outputs, None if content["frames"] is None else int(content["frames"]))
