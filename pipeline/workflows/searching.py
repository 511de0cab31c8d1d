"""The search for a smallest tile: from the ports as a designer writes them, to a checked verdict for each size."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline.core.errors import InputError, VerificationError
from pipeline.core.progress import announce
from pipeline.formats.circuits import formula as infix
from pipeline.formats.io import ReadOptions, Source
from pipeline.model.circuit import Circuit
from pipeline.reduction.tile import Tile
from pipeline.reduction.tile_checks import flaw_of
from pipeline.reduction.tile_search import (
    INPUTS,
    MIN_SIDE,
    Constant,
    TileRequest,
    TileSize,
    WantedPort,
    best_design,
    sizes_up_to,
    tile_of,
)

DEFAULT_LARGEST = TileSize(7, 7)
MAX_SIDE = 15
_PORT = re.compile(r"\s*(?P<side>[NSWE])(?P<place>[0-9]{1,3})?\s*=(?P<formula>.*)", re.DOTALL)


class SizeVerdict(NamedTuple):
    """`tile` is None if none has this size."""

    size: TileSize
    tile: Tile | None


def request_of(ports: Sequence[str], constant: str | None) -> TileRequest:
    """Each port is SIDE=FORMULA, and the side may be followed by the port's row or column.

    >>> [tuple(port) for port in request_of(["W=p", "N2=~q", "E=p & q"], None).ports]
    [('W', None, 10), ('N', 2, 3), ('E', None, 8)]
    """
    parsed = list(map(_parsed, ports))
    inputs = max((1 + INPUTS.index(name) for _, _, formula in parsed for name in formula.inputs), default=1)
    wanted = [WantedPort(side, place, _table(formula, inputs)) for side, place, formula in parsed]
    for text, port in zip(ports, wanted, strict=True):
        if port.table.bit_count() in (0, 1 << inputs):
            raise InputError(f"the port {text!r} is the same for all inputs")
    return TileRequest(inputs, wanted, None if constant is None else Constant(constant))


def _parsed(text: str) -> tuple[str, int | None, Circuit]:
    if not (match := _PORT.fullmatch(text)):
        raise InputError(f"the port {text!r} must be N, S, W or E, perhaps a row or column, = and a formula: W2=p")
    formula = infix.read(Source(f"the port {text!r}", match["formula"].encode(errors="replace")), ReadOptions())
    for name in formula.inputs:
        if name not in list(INPUTS):
            raise InputError(f"the port {text!r} reads {name!r}; a tile's inputs are p, q and r, and NOT is written ~")
    return match["side"], None if match["place"] is None else int(match["place"]), formula


def _table(formula: Circuit, inputs: int) -> int:
    assignments = ({name: bool(state >> bit & 1) for bit, name in enumerate(INPUTS)} for state in range(1 << inputs))
    return sum(formula.evaluate(bits)["out"] << state for state, bits in enumerate(assignments))


def search(request: TileRequest, largest: TileSize = DEFAULT_LARGEST) -> Iterator[SizeVerdict]:
    """From the smallest size up, until one has a tile."""
    if not MIN_SIDE <= min(largest) <= max(largest) <= MAX_SIDE:
        raise InputError(f"the largest size must have from {MIN_SIDE} to {MAX_SIDE} rows and columns, not {largest}")
    for port in request.ports:
        if not largest.places_for(port):
            raise InputError(f"the port {port.side}{port.place} is not between the corners of a tile of {largest}")
    for size in sizes_up_to(largest):
        announce(f"searching the tiles of {size}")
        if (design := best_design(request, size)) is None:
            yield SizeVerdict(size, None)
            continue
        tile = tile_of(request, design, "found")
        if flaw := flaw_of(tile):
            raise VerificationError(f"the tile found is faulty: {flaw.message}\n{tile.drawing}")
        yield SizeVerdict(size, tile)
        return
