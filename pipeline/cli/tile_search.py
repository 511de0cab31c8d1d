"""What `sweeplab tiles --search` prints."""

import json
from collections.abc import Iterable, Sequence
from textwrap import indent

from pipeline.cli.timeout import fall_back_on
from pipeline.core.errors import LimitError
from pipeline.reduction.tile import Tile
from pipeline.workflows.tiles import SizeVerdict


def show(verdicts: Iterable[SizeVerdict], as_json: bool) -> Tile | None:
    """Each size as soon as it is settled. A search that runs out of time still tells what it has proved."""
    settled: list[SizeVerdict] = []
    for verdict in verdicts:
        settled.append(verdict)
        fall_back_on(lambda: _cut_short(settled, as_json))
        if not as_json:
            print(_line(verdict), flush=True)
    found = settled[-1].tile
    if as_json:
        print(_as_json(settled, is_complete=True))
    else:
        print("No tile is that small; --up-to allows larger ones." if found is None else _as_python(found))
    return found


def _cut_short(settled: Sequence[SizeVerdict], as_json: bool) -> int:
    lines = [*map(_line, settled), "The time ran out before the larger sizes."]
    print(_as_json(settled, is_complete=False) if as_json else "\n".join(lines))
    return LimitError.exit_status


def _line(verdict: SizeVerdict) -> str:
    size, tile = verdict
    return f"{size}: impossible" if tile is None else f"{size}: {len(tile.covered)} covered cells"


def _as_json(settled: Sequence[SizeVerdict], is_complete: bool) -> str:
    impossible, found = [size for size, tile in settled if tile is None], settled[-1].tile
    return json.dumps({"impossible": impossible, "tile": found and _facts(found), "complete": is_complete})


def _facts(tile: Tile) -> dict[str, object]:
    size = {"rows": tile.height, "cols": tile.width, "covered": len(tile.covered)}
    return size | {"drawing": tile.drawing, "solutions": tile.solutions, "shared": tile.shared}


def _as_python(tile: Tile) -> str:
    arguments = [f'"{tile.name}"', f'"""\n{tile.drawing}\n"""']
    arguments += [f'solutions="""\n{tile.solutions}\n"""'] * bool(tile.solutions)
    arguments += [f'shared="{tile.shared}"']
    return "Tile(\n" + "".join(indent(f"{argument},\n", "    ") for argument in arguments) + ")"
