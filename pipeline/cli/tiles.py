"""Check a layout's tiles: each alone, solved exhaustively, and then among its neighbours on sample boards.

A fault is shown as the solution that should not be there, or the one that is missing, and the exit status is 1.
"""

import argparse
import json
import shutil

from pipeline.base.errors import InputError
from pipeline.base.stages import announce
from pipeline.base.text import printable
from pipeline.cli import arguments, display
from pipeline.formats.guard import check_output
from pipeline.formats.streams import output, suffix_of
from pipeline.pictures import gallery, pens, terminal
from pipeline.reduction.inspection import Flaw
from pipeline.reduction.registry import LAYOUTS
from pipeline.reduction.specimens import specimen
from pipeline.workflows.inspecting import NEIGHBOURS, SAMPLES, Inspection, TileFinding, inspect, panels, scene_of_flaw

EXAMPLES = ["sweeplab tiles paper", "sweeplab tiles kaye -o kaye.svg", "sweeplab tiles compact --samples 200"]
_PENS: dict[str, type[pens.Pen]] = {".svg": pens.SvgPen, ".png": pens.PngPen}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("layout", metavar="LAYOUT", help=", ".join(LAYOUTS.names()).replace("%", "%%"))
    parser.add_argument("-o", "--output", metavar="FILE", help="draw the tiles and any fault, as .svg or .png")
    parser.add_argument(
        "--samples", metavar="N", type=arguments.whole_number, default=SAMPLES, help="circuits; default: %(default)s"
    )
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if not args.samples:
        raise InputError("--samples must be at least 1")
    if args.output is not None:
        if suffix_of(args.output) not in _PENS:
            raise InputError(f"{args.output}: the picture's name must end in .svg or .png")
        check_output(args.output)
    announce("checking the tiles")
    found = inspect(args.layout, args.samples)
    if args.output is not None:
        with output(args.output) as stream:
            stream.write(gallery.draw(panels(found), _PENS[suffix_of(args.output)]))
    if args.json:
        print(json.dumps(_facts(args.layout, found)))
    else:
        _print(found)
    return int(any(found.flaws.values()))


def _facts(layout: str, found: Inspection) -> dict[str, object]:
    tiles = {
        name: {
            "covered": len(finding.tile.covered),
            "solutions": len(specimen(finding.tile).solutions),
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
    text = f"covered cells {len(finding.tile.covered)}, solutions {len(specimen(finding.tile).solutions)}"
    text += f"; checked in {finding.forms} forms" * (finding.forms > 1)
    return text + "; on no sample board, so its neighbours are not checked" * (not finding.is_used)


def _line(name: str, flaw: Flaw | None, otherwise: str) -> None:
    print(printable(f"  {'FAIL' if flaw else 'ok  '} {name}: {flaw.message if flaw else otherwise}"))
    if flaw:
        print(terminal.draw(scene_of_flaw(flaw), shutil.get_terminal_size((200, 50)).columns, display.wants_colour()))
