"""The `tiles` command, which checks a layout's tiles or searches for a new one."""

import argparse
import json
import shutil
from collections.abc import Iterable, Sequence
from textwrap import indent

from pipeline.cli import arguments, console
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
from pipeline.workflows.tiles import (
    DEFAULT_LARGEST,
    NEIGHBOURS,
    SAMPLES,
    Inspection,
    SizeResult,
    TileFinding,
    inspect_layout,
    inspection_scenes,
    parse_tile_request,
    scene_of_flaw,
    scene_of_tile,
    search_tiles,
)

_PENS: dict[str, type[images.Pen]] = {".svg": images.SvgPen, ".png": images.PngPen}


def configure_tiles(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(LAYOUTS.names()).replace("%", "%%")
    parser.add_argument("layout", metavar="LAYOUT", nargs="?", help=f"the layout to check (choices: {names})")
    parser.add_argument("-o", "--output", metavar="FILE", help="draw the tiles and any fault, as .svg or .png")
    samples = f"the number of sample circuits (default: {SAMPLES})"
    parser.add_argument("--samples", metavar="N", type=arguments.whole_number, help=samples)
    search = parser.add_argument_group("searching for a tile")
    search.add_argument(
        "--search",
        metavar="PORT",
        nargs="+",
        help="find the smallest tile with these ports, each written SIDE[POSITION]=FORMULA, as in W2=p; a side is N,"
        " S, W or E, and the inputs are p, q and r",
    )
    search.add_argument(
        "--constant",
        choices=list(map(str, Constant)),
        help="require the same number of mines for all inputs, in the whole tile or in all its cells except the ports",
    )
    largest = "the largest size to try (default: {},{})".format(*DEFAULT_LARGEST)
    search.add_argument("--up-to", metavar="ROWS,COLS", type=arguments.numbers(2), help=largest)
    arguments.add_timeout(parser)
    arguments.add_json(parser)


def tiles_command(args: argparse.Namespace) -> int:
    """Check that a layout's tiles have exactly their intended solutions, both alone and on sample boards.

    With --search, find the smallest tile for a function instead, and prove that the smaller sizes are impossible.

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
    return _check_layout(args) if args.search is None else _search(args)


def _write_gallery(scenes: Sequence[tuple[str, Scene]], path: str | None) -> None:
    if path is not None:
        with open_output(path) as stream:
            stream.write(images.draw_gallery(scenes, _PENS[suffix_of(path)]))


# Checking a layout.


def _check_layout(args: argparse.Namespace) -> int:
    if args.constant or args.up_to:
        raise InputError("--constant and --up-to need --search")
    if args.samples == 0:
        raise InputError("--samples must be at least 1")
    announce("checking the tiles")
    found = inspect_layout(args.layout, args.samples or SAMPLES)
    _write_gallery(inspection_scenes(found), args.output)
    if args.json:
        print(json.dumps(_inspection_as_json(args.layout, found)))
    else:
        _print_inspection(found)
    return int(any(found.flaws.values()))


def _inspection_as_json(layout: str, found: Inspection) -> dict[str, object]:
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


def _print_inspection(found: Inspection) -> None:
    for name, finding in found.tiles.items():
        _print_check(name, finding.flaw, _describe_tile(finding))
    _print_check(
        NEIGHBOURS, found.flaw, f"{len(found.meetings):,} ways in which two tiles meet, on {found.boards:,} boards"
    )
    if (circuit := found.circuit) is not None:
        print(
            f"The fault is on the board of Circuit({list(circuit.inputs)}, {list(circuit.gates)},"
            f" {dict(circuit.outputs)})."
        )


def _describe_tile(finding: TileFinding) -> str:
    text = f"covered cells {len(finding.tile.covered)}, solutions {len(isolate_tile(finding.tile).solutions)}"
    text += f"; checked in {finding.forms} variants" * (finding.forms > 1)
    return text + "; no sample board uses it, so it was checked only alone" * (not finding.is_used)


def _print_check(name: str, flaw: Flaw | None, otherwise: str) -> None:
    """Print one check's line, with a drawing of its flaw if it failed."""
    print(sanitize(f"  {'FAIL' if flaw else 'ok  '} {name}: {flaw.message if flaw else otherwise}"))
    if flaw:
        print(terminal.draw(scene_of_flaw(flaw), shutil.get_terminal_size((200, 50)).columns, console.wants_colour()))


# `--search`.


def _search(args: argparse.Namespace) -> int:
    if args.samples is not None:
        raise InputError("--samples applies to checking a layout, so it cannot be combined with --search")
    request = parse_tile_request(args.search, args.constant)
    tile = _print_search(search_tiles(request, TileSize(*args.up_to or DEFAULT_LARGEST)), args.json)
    if tile is not None:
        _write_gallery([(" ".join(args.search), scene_of_tile(tile))], args.output)
    return 0


def _print_search(results: Iterable[SizeResult], as_json: bool) -> Tile | None:
    """Print the result for each size as soon as it is known, and return the tile that was found, if any."""
    finished: list[SizeResult] = []
    for result in results:
        finished.append(result)
        console.set_timeout_fallback(lambda: _print_partial_search(finished, as_json))
        if not as_json:
            print(_describe_size(result), flush=True)
    found = finished[-1].tile
    if as_json:
        print(_search_as_json(finished, is_complete=True))
    else:
        print(
            "No tile exists at these sizes; use --up-to to try larger ones."
            if found is None
            else _tile_as_python(found)
        )
    return found


def _print_partial_search(finished: Sequence[SizeResult], as_json: bool) -> int:
    """Print the sizes that a search had ruled out when its time ran out, and return the exit status."""
    lines = [*map(_describe_size, finished), "The time ran out before the larger sizes were searched."]
    print(_search_as_json(finished, is_complete=False) if as_json else "\n".join(lines))
    return LimitError.exit_status


def _describe_size(result: SizeResult) -> str:
    size, tile = result
    return f"{size}: impossible" if tile is None else f"{size}: {len(tile.covered)} covered cells"


def _search_as_json(finished: Sequence[SizeResult], is_complete: bool) -> str:
    impossible, found = [size for size, tile in finished if tile is None], finished[-1].tile
    return json.dumps({"impossible": impossible, "tile": found and _tile_as_json(found), "complete": is_complete})


def _tile_as_json(tile: Tile) -> dict[str, object]:
    size = {"rows": tile.height, "cols": tile.width, "covered": len(tile.covered)}
    return size | {"drawing": tile.drawing, "solutions": tile.solutions, "shared": tile.shared}


def _tile_as_python(tile: Tile) -> str:
    """Return the source code that defines this tile."""
    fields = [f'"{tile.name}"', f'"""\n{tile.drawing}\n"""']
    fields += [f'solutions="""\n{tile.solutions}\n"""'] * bool(tile.solutions)
    fields += [f'shared="{tile.shared}"']
    return "Tile(\n" + "".join(indent(f"{field},\n", "    ") for field in fields) + ")"
