"""Every tile of both layouts, each on a board of its own."""

from pipeline.boards.board import Board
from pipeline.reduction import canvas
from pipeline.reduction.compact import tiles as compact
from pipeline.reduction.folding import Remains
from pipeline.reduction.paper import tiles as paper
from pipeline.reduction.plan import FloorPlan, stamps
from pipeline.reduction.tile import Tile

MARGIN = 2


def every_tile() -> dict[str, Tile]:
    """By layout and name. Of the endless family of displacements, the first few."""
    found = {f"paper {tile.name}": tile for tile in vars(paper).values() if isinstance(tile, Tile)}
    found |= {f"paper displacement {steps}": paper.displacement(steps) for steps in (1, -2)}
    return found | {f"compact {tile.name}": tile for tile in compact.ALL if tile not in found.values()}


def alone(tile: Tile) -> Board:
    """The tile with flags on all of its ports, and no total."""
    plan = FloorPlan(
        remains=Remains(0, None),
        rows=tile.height + 2 * MARGIN,
        cols=tile.width + 2 * MARGIN,
        stamps=lambda: iter([stamps(tile, "", [MARGIN], MARGIN, 0, 0)]),
        logic=[],
        inputs=[],
        output=None,
        asserted=[],
        sizes=lambda _: {},
    )
    return canvas.draw(plan)[0].with_mines(None)
