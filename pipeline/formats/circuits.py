"""Reading a circuit in any format."""

from collections.abc import Callable

from pipeline.formats import bench, dimacs
from pipeline.formats.limits import MAX_CIRCUIT_BYTES
from pipeline.formats.streams import Source, read_source, suffix_of
from pipeline.model.circuit import Circuit
from pipeline.model.errors import unknown
from pipeline.model.files import PathLike

READERS: dict[str, Callable[[Source], Circuit]] = {"dimacs": dimacs.read, "bench": bench.read}


def read_circuit(path: PathLike, *, format: str | None = None) -> Circuit:
    """Read a circuit."""
    return parse_circuit(read_source(path, MAX_CIRCUIT_BYTES), format)


def parse_circuit(source: Source, format: str | None = None) -> Circuit:
    format = format or ("bench" if suffix_of(source.name) == ".bench" else "dimacs")
    if format not in READERS:
        raise unknown("circuit format", format, READERS)
    return READERS[format](source)
