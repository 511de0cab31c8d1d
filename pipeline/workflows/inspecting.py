"""Checking a layout's tiles, alone and on the boards of sample circuits, and showing what was found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product

import numpy as np

from pipeline.core.errors import LimitError
from pipeline.generators.circuits import dag, kcnf, tree
from pipeline.model.circuit import Circuit
from pipeline.pictures.scene import Scene, window_of
from pipeline.reduction.layouts import layout_named
from pipeline.reduction.reducer import reduce
from pipeline.reduction.tile import Tile
from pipeline.reduction.tile_checks import Company, Flaw, Meeting, flaw_of, specimen

SAMPLES = 24
NEIGHBOURS = "neighbours"  # the name of the second check, beside those of the tiles
_AUDIT_SAMPLES = 2  # a run's own boards do the rest
_MAX_CELLS = 200_000
_SHOWN_AROUND = 8, 14  # rows and columns on each side of a fault


@dataclass
class TileFinding:
    """For all the tiles of one name: `tile` is the first, or the first with a `flaw`."""

    tile: Tile
    forms: int = 0
    flaw: Flaw | None = None
    is_used: bool = False


@dataclass
class Inspection:
    """`flaw` is the first that showed among neighbours, on the board of `circuit`."""

    tiles: dict[str, TileFinding] = field(default_factory=dict)
    boards: int = 0
    meetings: set[Meeting] = field(default_factory=set)
    flaw: Flaw | None = None
    circuit: Circuit | None = None

    @property
    def flaws(self) -> dict[str, Flaw | None]:
        return {name: found.flaw for name, found in self.tiles.items()} | {NEIGHBOURS: self.flaw}


def sample_circuits() -> Iterator[Circuit]:
    """The smallest first, so that a fault shows on a small board. None has more than four inputs."""
    yield Circuit("ab", [("or", (0, 1))], {"out": 2})
    yield Circuit("abc", [("xor", (0, 1)), ("and", (2, 3))], {"out": 4})
    yield Circuit("a", [("not", (0,))], {"out": 1})
    yield Circuit("ab", [("and", ())], {"out": 2})
    for seed in range(2**32):
        yield tree(seed, variables=3, literals=4 + seed % 7, shape="random").subject
        yield dag(seed, variables=4, gates=4 + seed % 7, outputs=2).subject
        yield kcnf(seed, variables=4, ratio=1 + seed % 2).subject


def inspect(layout: str, samples: int = SAMPLES) -> Inspection:
    """The tiles that the layout declares, and every other that its sample boards have."""
    found, tiles = Inspection(), dict.fromkeys(layout_named(layout).tiles, False)
    for circuit, free in product(islice(sample_circuits(), samples), (False, True)):
        try:
            company = Company(reduce(circuit, layout=layout, free=free, max_cells=_MAX_CELLS))
        except LimitError:
            continue  # a layout may refuse some circuits
        tiles |= dict.fromkeys(company.tiles, True)
        found.boards += 1
        found.meetings |= company.meetings()
        if found.flaw is None and (flaw := company.flaw()):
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
            if finding.flaw is None and (flaw := flaw_of(tile)):
                finding.tile, finding.flaw = tile, flaw
    return found


def audit(layouts: Sequence[str]) -> dict[str, str | None]:
    """For each tile of each layout, and for its neighbours, what is wrong or None."""
    found: dict[str, str | None] = {}
    for layout in layouts:
        try:
            flaws = inspect(layout, _AUDIT_SAMPLES).flaws
        except Exception as error:  # a plugin's fault must fail the check, and not cost the run its report
            found[f"{layout} {NEIGHBOURS}"] = f"the check could not run: {type(error).__name__}: {error}"
        else:
            found |= {f"{layout} {name}": flaw and flaw.message for name, flaw in flaws.items()}
    return found


def scene_of_tile(tile: Tile) -> Scene:
    """With the drawing's marks on its covered cells."""
    lone = specimen(tile)
    own = lone.cells[: len(tile.covered)].tolist()
    notes = {(row, col): str(mark) for (row, col), mark in zip(own, tile.marks[tuple(tile.covered.T)], strict=True)}
    overlay = np.full(lone.board.cells.shape, -1.0)
    overlay[tuple(np.array(own).T)] = 0.5
    return Scene(lone.board, window_of(lone.board, None), overlay, notes=notes)


def scene_of_flaw(flaw: Flaw) -> Scene:
    window = None
    if flaw.place is not None:
        (row, col), (down, across) = flaw.place, _SHOWN_AROUND
        window = max(0, row - down), max(0, col - across), 2 * down + 1, 2 * across + 1
    return Scene(flaw.board, window_of(flaw.board, window), flaw.placement)


def panels(found: Inspection) -> list[tuple[str, Scene]]:
    """Each tile, and then each fault."""
    shown = [(name, scene_of_tile(finding.tile)) for name, finding in found.tiles.items()]
    return shown + [(f"FAULT: {name}", scene_of_flaw(flaw)) for name, flaw in found.flaws.items() if flaw]
