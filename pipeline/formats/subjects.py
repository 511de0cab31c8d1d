"""Reading a file that may hold either a circuit or a board."""

from pipeline.formats import mine
from pipeline.formats.circuits import parse_circuit
from pipeline.formats.streams import Source, suffix_of
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit


def parse_subject(source: Source, format: str | None = None) -> Circuit | Board:
    return mine.read(source) if suffix_of(source.name) == ".mine" else parse_circuit(source, format)
