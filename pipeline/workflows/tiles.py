"""Checking the tiles of a layout, and searching for the smallest tile with given ports.

A layout's tiles are checked in two ways: each one alone, and among its neighbours on the boards of sample circuits.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from pipeline.core.errors import InputError, LimitError, VerificationError
from pipeline.core.progress import announce
from pipeline.formats.circuits.formula import read as read_formula
from pipeline.formats.io import ReadOptions, Source
from pipeline.generators.circuits import dag, kcnf, tree
from pipeline.model.circuit import Circuit
from pipeline.pictures.scene import Scene, window_of
from pipeline.reduction.layouts import layout_named
from pipeline.reduction.reducer import reduce
from pipeline.reduction.tile import Tile
from pipeline.reduction.tile_checks import BoardChecker, Flaw, Meeting, find_tile_flaw, isolate_tile
from pipeline.reduction.tile_search import (
    INPUTS,
    MIN_SIDE,
    Constant,
    PortSpec,
    TileRequest,
    TileSize,
    design_to_tile,
    find_best_design,
    sizes_up_to,
)

SAMPLES = 24
NEIGHBOURS = "neighbours"  # the name of the second check, beside those of the tiles
_AUDIT_SAMPLES = 2  # the run's own boards are checked too
_MAX_CELLS = 200_000
_SHOWN_AROUND = 8, 14  # rows and columns on each side of a fault
DEFAULT_LARGEST = TileSize(7, 7)
_MAX_SIDE = 15
_PORT = re.compile(r"\s*(?P<side>[NSWE])(?P<place>[0-9]{1,3})?\s*=(?P<formula>.*)", re.DOTALL)


@dataclass
class TileFinding:
    """The result for all the tiles of one name.

    `tile` is the first of them that has a `flaw`, or else the first. `forms` counts their distinct drawings, and
    `is_used` says whether any of them is on a sample board.
    """

    tile: Tile
    forms: int = 0
    flaw: Flaw | None = None
    is_used: bool = False


@dataclass
class Inspection:
    """The result of checking a layout. `flaw` is the first one found among neighbours, on the board of `circuit`."""

    tiles: dict[str, TileFinding] = field(default_factory=dict)
    boards: int = 0
    meetings: set[Meeting] = field(default_factory=set)
    flaw: Flaw | None = None
    circuit: Circuit | None = None

    @property
    def flaws(self) -> dict[str, Flaw | None]:
        return {name: found.flaw for name, found in self.tiles.items()} | {NEIGHBOURS: self.flaw}


def inspect_layout(layout: str, samples: int = SAMPLES) -> Inspection:
    """Check the tiles that a layout declares, and any others that appear on its boards of `samples` circuits."""
    found, tiles = Inspection(), dict.fromkeys(layout_named(layout).tiles, False)
    for circuit, free in product(islice(_sample_circuits(), samples), (False, True)):
        try:
            checker = BoardChecker(reduce(circuit, layout=layout, free=free, max_cells=_MAX_CELLS))
        except LimitError:
            continue  # a layout may refuse some circuits
        tiles |= dict.fromkeys(checker.tiles, True)
        found.boards += 1
        found.meetings |= checker.meetings()
        if found.flaw is None and (flaw := checker.flaw()):
            found.flaw, found.circuit = flaw, circuit
    if not found.boards:
        raise LimitError(f"layout {layout!r} made no board of up to {_MAX_CELLS:,} cells for any sample circuit")
    distinct: dict[tuple[object, ...], Tile] = {}
    for tile, is_used in tiles.items():
        finding = found.tiles.setdefault(tile.name, TileFinding(tile))
        finding.is_used |= is_used
        form = tile.name, str(tile.marks.tolist()), tile.solutions, tile.sides, tile.shared
        if distinct.setdefault(form, tile) is tile:
            finding.forms += 1
            if finding.flaw is None and (flaw := find_tile_flaw(tile)):
                finding.tile, finding.flaw = tile, flaw
    return found


def audit_tiles(layouts: Sequence[str]) -> dict[str, str | None]:
    """Check the layouts briefly. Return a message or None for each tile, and for each layout's neighbours check."""
    found: dict[str, str | None] = {}
    for layout in layouts:
        try:
            flaws = inspect_layout(layout, _AUDIT_SAMPLES).flaws
        except Exception as error:  # a faulty plugin must fail the check without costing the run its report
            found[f"{layout} {NEIGHBOURS}"] = f"the check could not run: {type(error).__name__}: {error}"
        else:
            found |= {f"{layout} {name}": flaw and flaw.message for name, flaw in flaws.items()}
    return found


def _sample_circuits() -> Iterator[Circuit]:
    """Yield circuits of up to four inputs. The smallest come first, so that a flaw shows on a small board."""
    yield Circuit("ab", [("or", (0, 1))], {"out": 2})
    yield Circuit("abc", [("xor", (0, 1)), ("and", (2, 3))], {"out": 4})
    yield Circuit("a", [("not", (0,))], {"out": 1})
    yield Circuit("ab", [("and", ())], {"out": 2})
    for seed in range(2**32):
        yield tree(seed, variables=3, literals=4 + seed % 7, shape="random").subject
        yield dag(seed, variables=4, gates=4 + seed % 7, outputs=2).subject
        yield kcnf(seed, variables=4, ratio=1 + seed % 2).subject


def inspection_scenes(found: Inspection) -> list[tuple[str, Scene]]:
    """Return a caption and a picture for each tile, and then for each flaw."""
    shown = [(name, scene_of_tile(finding.tile)) for name, finding in found.tiles.items()]
    return shown + [(f"FAULT: {name}", scene_of_flaw(flaw)) for name, flaw in found.flaws.items() if flaw]


def scene_of_tile(tile: Tile) -> Scene:
    """Return a picture of a tile, with the marks of its drawing on its covered cells."""
    isolated = isolate_tile(tile)
    own = isolated.cells[: len(tile.covered)].tolist()
    notes = {(row, col): str(mark) for (row, col), mark in zip(own, tile.marks[tuple(tile.covered.T)], strict=True)}
    overlay = np.full(isolated.board.cells.shape, -1.0)
    overlay[tuple(np.array(own).T)] = 0.5
    return Scene(isolated.board, window_of(isolated.board, None), overlay, notes=notes)


def scene_of_flaw(flaw: Flaw) -> Scene:
    """Return a picture of the part of a board around a flaw."""
    window = None
    if flaw.place is not None:
        (row, col), (down, across) = flaw.place, _SHOWN_AROUND
        window = max(0, row - down), max(0, col - across), 2 * down + 1, 2 * across + 1
    return Scene(flaw.board, window_of(flaw.board, window), flaw.placement)


# Searching for a tile.


class SizeResult(NamedTuple):
    """The result of the search for one size. `tile` is None if no tile of this size exists."""

    size: TileSize
    tile: Tile | None


def parse_tile_request(ports: Sequence[str], constant: str | None) -> TileRequest:
    """Parse ports of the form SIDE=FORMULA, where the side may be followed by the port's row or column.

    >>> [tuple(port) for port in parse_tile_request(["W=p", "N2=~q", "E=p & q"], None).ports]
    [('W', None, 10), ('N', 2, 3), ('E', None, 8)]
    """
    parsed = list(map(_parse_port, ports))
    inputs = max((1 + INPUTS.index(name) for _, _, formula in parsed for name in formula.inputs), default=1)
    wanted = [PortSpec(side, place, _truth_table(formula, inputs)) for side, place, formula in parsed]
    for text, port in zip(ports, wanted, strict=True):
        if port.table.bit_count() in (0, 1 << inputs):
            raise InputError(f"the port {text!r} has the same value for all inputs")
    return TileRequest(inputs, wanted, None if constant is None else Constant(constant))


def _parse_port(text: str) -> tuple[str, int | None, Circuit]:
    if not (match := _PORT.fullmatch(text)):
        raise InputError(
            f"the port {text!r} must be a side (N, S, W or E), an optional row or column, = and a formula, as in W2=p"
        )
    formula = read_formula(Source(f"the port {text!r}", match["formula"].encode(errors="replace")), ReadOptions())
    for name in formula.inputs:
        if name not in list(INPUTS):
            raise InputError(f"the port {text!r} reads {name!r}; a tile's inputs are p, q and r, and NOT is written ~")
    return match["side"], None if match["place"] is None else int(match["place"]), formula


def _truth_table(formula: Circuit, inputs: int) -> int:
    """Return a formula's truth table as a bit mask, with one bit for each assignment of the inputs."""
    assignments = ({name: bool(state >> bit & 1) for bit, name in enumerate(INPUTS)} for state in range(1 << inputs))
    return sum(formula.evaluate(bits)["out"] << state for state, bits in enumerate(assignments))


def search_tiles(request: TileRequest, largest: TileSize = DEFAULT_LARGEST) -> Iterator[SizeResult]:
    """Yield the result for each size, from the smallest up to the first that has a tile. That tile is checked."""
    if not MIN_SIDE <= min(largest) <= max(largest) <= _MAX_SIDE:
        raise InputError(f"the largest size must have from {MIN_SIDE} to {_MAX_SIDE} rows and columns, not {largest}")
    for port in request.ports:
        if not largest.places_for(port):
            raise InputError(f"the port {port.side}{port.place} does not lie between the corners of a {largest} tile")
    for size in sizes_up_to(largest):
        announce(f"searching the tiles of {size}")
        if (design := find_best_design(request, size)) is None:
            yield SizeResult(size, None)
            continue
        tile = design_to_tile(request, design, "found")
        if flaw := find_tile_flaw(tile):
            raise VerificationError(f"the tile found is faulty: {flaw.message}\n{tile.drawing}")
        yield SizeResult(size, tile)
        return
