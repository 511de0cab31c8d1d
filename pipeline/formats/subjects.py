"""Telling a file that holds a circuit from one that holds a board."""

from pipeline.core.errors import unknown
from pipeline.formats.boards import files as boards
from pipeline.formats.circuits import detection
from pipeline.formats.streams import Source

FORMATS = tuple(dict.fromkeys([*boards.READERS, *detection.FORMATS]))


def holds_circuit(source: Source, format: str | None) -> bool:
    if format not in (None, *FORMATS):
        raise unknown("format", format, FORMATS)
    return detection.circuit_format(source) is not None if format in (None, "json") else format in detection.FORMATS
