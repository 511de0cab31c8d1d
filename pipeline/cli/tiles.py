"""sweeplab tiles"""

import argparse
import json
import shutil
from collections.abc import Iterable, Sequence
from textwrap import indent

from pipeline.cli import arguments, boards
from pipeline.cli.console import fall_back_on
from pipeline.core.errors import InputError, LimitError
from pipeline.core.progress import announce
from pipeline.core.text import sanitize
from pipeline.formats.io import open_output, suffix_of
from pipeline.formats.overwrite_guard import check_output
from pipeline.pictures import images, terminal
from pipeline.pictures.scene import Scene
from pipeline.reduction.layouts import LAYOUTS
from pipeline.reduction.tile import Tile
from pipeline.reduction.tile_checks import Flaw, isolate_tile
from pipeline.reduction.tile_search import Constant, TileSize
from pipeline.workflows import tiles
from pipeline.workflows.tiles import (
    NEIGHBOURS,
    SAMPLES,
    Inspection,
    SizeVerdict,
    TileFinding,
    inspect_layout,
    panels,
    scene_of_flaw,
    scene_of_tile,
)

# What `sweeplab tiles --search` prints.


def _print_search(verdicts: Iterable[SizeVerdict], as_json: bool) -> Tile | None:
    """Each size as soon as it is settled. A search that runs out of time still tells what it has proved."""
    settled: list[SizeVerdict] = []
    for verdict in verdicts:
        settled.append(verdict)
        fall_back_on(lambda: _cut_short(settled, as_json))
        if not as_json:
            print(_describe_size(verdict), flush=True)
    found = settled[-1].tile
    if as_json:
        print(_as_json(settled, is_complete=True))
    else:
        print("No tile is that small; --up-to allows larger ones." if found is None else _as_python(found))
    return found


def _cut_short(settled: Sequence[SizeVerdict], as_json: bool) -> int:
    lines = [*map(_describe_size, settled), "The time ran out before the larger sizes."]
    print(_as_json(settled, is_complete=False) if as_json else "\n".join(lines))
    return LimitError.exit_status


def _describe_size(verdict: SizeVerdict) -> str:
    size, tile = verdict
    return f"{size}: impossible" if tile is None else f"{size}: {len(tile.covered)} covered cells"


def _as_json(settled: Sequence[SizeVerdict], is_complete: bool) -> str:
    impossible, found = [size for size, tile in settled if tile is None], settled[-1].tile
    return json.dumps({"impossible": impossible, "tile": found and _tile_as_json(found), "complete": is_complete})


def _tile_as_json(tile: Tile) -> dict[str, object]:
    size = {"rows": tile.height, "cols": tile.width, "covered": len(tile.covered)}
    return size | {"drawing": tile.drawing, "solutions": tile.solutions, "shared": tile.shared}


def _as_python(tile: Tile) -> str:
    arguments = [f'"{tile.name}"', f'"""\n{tile.drawing}\n"""']
    arguments += [f'solutions="""\n{tile.solutions}\n"""'] * bool(tile.solutions)
    arguments += [f'shared="{tile.shared}"']
    return "Tile(\n" + "".join(indent(f"{argument},\n", "    ") for argument in arguments) + ")"


_PENS: dict[str, type[images.Pen]] = {".svg": images.SvgPen, ".png": images.PngPen}


def configure_tiles(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("layout", metavar="LAYOUT", nargs="?", help=", ".join(LAYOUTS.names()).replace("%", "%%"))
    parser.add_argument("-o", "--output", metavar="FILE", help="draw the tiles and any fault, as .svg or .png")
    parser.add_argument("--samples", metavar="N", type=arguments.whole_number, help=f"circuits; default: {SAMPLES}")
    search = parser.add_argument_group("searching for a tile")
    search.add_argument(
        "--search",
        metavar="PORT",
        nargs="+",
        help="N, S, W or E, perhaps its row or column from 0, = and a formula of p, q and r",
    )
    search.add_argument(
        "--constant",
        choices=list(map(str, Constant)),
        help="the whole tile, or all but its ports, must hold as many mines for all inputs",
    )
    largest = "the largest size to try; default: {},{}".format(*tiles.DEFAULT_LARGEST)
    search.add_argument("--up-to", metavar="ROWS,COLS", type=arguments.numbers(2), help=largest)
    arguments.add_timeout(parser)
    arguments.add_json(parser)


def tiles_command(args: argparse.Namespace) -> int:
    """Check a layout's tiles: each alone, solved exhaustively, and then among its neighbours on sample boards.

    A fault is shown as the solution that should not be there, or the one that is missing, and the exit status is 1.
    With --search, find the smallest tile that has the given ports, and prove that no smaller size has one.

    examples:
      sweeplab tiles paper
      sweeplab tiles kaye -o kaye.svg
      sweeplab tiles compact --samples 200
      sweeplab tiles --search W=p N=q 'E=p^q'
      sweeplab tiles --search W2=p N2=q 'E2=~(p|q)' --constant inside -o nor.png
    """
    if (args.layout is None) == (args.search is None):
        raise InputError(f"name a layout ({', '.join(LAYOUTS.names())}), or give --search and the ports of a tile")
    if args.output is not None:
        if suffix_of(args.output) not in _PENS:
            raise InputError(f"{args.output}: the picture's name must end in .svg or .png")
        check_output(args.output)
    return _check(args) if args.search is None else _search(args)


def _search(args: argparse.Namespace) -> int:
    if args.samples is not None:
        raise InputError("--samples is for checking a layout, and does not go with --search")
    request = tiles.parse_tile_request(args.search, args.constant)
    tile = _print_search(tiles.search_tiles(request, TileSize(*args.up_to or tiles.DEFAULT_LARGEST)), args.json)
    if tile is not None:
        _draw([(" ".join(args.search), scene_of_tile(tile))], args.output)
    return 0


def _draw(scenes: Sequence[tuple[str, Scene]], path: str | None) -> None:
    if path is not None:
        with open_output(path) as stream:
            stream.write(images.draw_gallery(scenes, _PENS[suffix_of(path)]))


def _check(args: argparse.Namespace) -> int:
    if args.constant or args.up_to:
        raise InputError("--constant and --up-to go with --search")
    if args.samples == 0:
        raise InputError("--samples must be at least 1")
    announce("checking the tiles")
    found = inspect_layout(args.layout, args.samples or SAMPLES)
    _draw(panels(found), args.output)
    if args.json:
        print(json.dumps(_facts(args.layout, found)))
    else:
        _print(found)
    return int(any(found.flaws.values()))


def _facts(layout: str, found: Inspection) -> dict[str, object]:
    tiles = {
        name: {
            "covered": len(finding.tile.covered),
            "solutions": len(isolate_tile(finding.tile).solutions),
            "forms": finding.forms,
            "on_sample_boards": finding.is_used,
            "fault": finding.flaw and finding.flaw.message,
        }
        for name, finding in found.tiles.items()
    }
    neighbours = {"boards": found.boards, "meetings": len(found.meetings), "fault": found.flaw and found.flaw.message}
    return {"layout": layout, "tiles": tiles, NEIGHBOURS: neighbours}


def _print(found: Inspection) -> None:
    for name, finding in found.tiles.items():
        _line(name, finding.flaw, _described(finding))
    _line(NEIGHBOURS, found.flaw, f"{len(found.meetings):,} ways in which two tiles meet, on {found.boards:,} boards")
    if (circuit := found.circuit) is not None:
        print(f"That is a board of Circuit({list(circuit.inputs)}, {list(circuit.gates)}, {dict(circuit.outputs)}).")


def _described(finding: TileFinding) -> str:
    text = f"covered cells {len(finding.tile.covered)}, solutions {len(isolate_tile(finding.tile).solutions)}"
    text += f"; checked in {finding.forms} forms" * (finding.forms > 1)
    return text + "; on no sample board, so its neighbours are not checked" * (not finding.is_used)


def _line(name: str, flaw: Flaw | None, otherwise: str) -> None:
    print(sanitize(f"  {'FAIL' if flaw else 'ok  '} {name}: {flaw.message if flaw else otherwise}"))
    if flaw:
        print(terminal.draw(scene_of_flaw(flaw), shutil.get_terminal_size((200, 50)).columns, boards.wants_colour()))
