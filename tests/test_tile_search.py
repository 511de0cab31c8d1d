"""The tile search agrees with brute force, and confirms the smallest sizes that the manual states."""

import json
from itertools import combinations, product
from random import Random

import numpy as np
import oracles
import pytest

from pipeline import Tile, VerificationError
from pipeline.reduction import tile_search
from pipeline.reduction.routed import tiles
from pipeline.reduction.tile_checks import isolate_tile
from pipeline.reduction.tile_search import Constant, PortSpec, TileRequest, TileSize, design_to_tile, find_best_design
from pipeline.verification.proofs import check_unsatisfiable
from pipeline.workflows.tiles import parse_tile_request, search_tiles

SITE = TileSize(5, 5)


def touch(one, other):
    return max(abs(one[0] - other[0]), abs(one[1] - other[1])) == 1


def works(request, inside, tables, ports):
    """Return whether the clues that these truth tables leave inside allow exactly the wanted solutions."""
    wanted = np.array([[table >> state & 1 for table in tables.values()] for state in request.states])
    counted = {None: [], "tile": list(tables), "inside": [cell for cell in tables if cell not in ports]}
    if len(set(wanted @ [cell in counted[request.constant] for cell in tables])) > 1:
        return False
    left = np.arange(2 ** len(tables))[:, None] >> np.arange(len(tables)) & 1
    for clue in set(inside) - tables.keys():
        sees = np.array([touch(clue, cell) for cell in tables])
        if len(counts := set(wanted @ sees)) == 1:
            left = left[left @ sees == counts.pop()]
    return len(left) == len(request.states)


def fewest_covered(request, rows, cols):
    inside = list(product(range(1, rows - 1), range(1, cols - 1)))
    border = {"N": [(0, col) for col in range(1, cols - 1)], "S": [(rows - 1, col) for col in range(1, cols - 1)]}
    border |= {"W": [(row, 0) for row in range(1, rows - 1)], "E": [(row, cols - 1) for row in range(1, rows - 1)]}
    places = [
        border[port.side] if port.place is None else border[port.side][port.place - 1 : port.place]
        for port in request.ports
    ]
    varying = range(1, 2 ** len(request.states) - 1)  # the truth tables that are not constant
    for count in range(len(inside) + 1):
        for ports in product(*places):
            if any(abs(a[0] - b[0]) + abs(a[1] - b[1]) < 2 for a, b in combinations(ports, 2)):
                continue
            fixed = {cell: port.table for cell, port in zip(ports, request.ports, strict=True)}
            for cells, tables in product(combinations(inside, count), product(varying, repeat=count)):
                if works(request, inside, fixed | dict(zip(cells, tables, strict=True)), ports):
                    return count + len(ports)
    return None


def test_the_search_agrees_with_brute_force():
    """With ports anywhere, and with ports pinned to a row or column, which a small tile may not have."""
    random, pinning, outcomes = Random(1), Random(2), {"anywhere": set(), "pinned": set()}
    for number in range(70):
        if number % 5:
            size, tables = random.choice([(3, 4), (3, 6), (4, 4), (5, 3), (3, 3)]), random.choices((1, 2), k=3)
            inputs, tables = 1, tables[: random.randint(2, 3)]
        else:
            size, inputs, tables = (3, 4), 2, [10, 12, *random.choices([5, 3, 10, 8, 6], k=random.randint(1, 2))]
        anywhere = [
            PortSpec(side, None, table) for side, table in zip(random.sample("NSWE" * 2, 4), tables, strict=False)
        ]
        pinned = [port._replace(place=pinning.choice([None, 1, 1, 2, 3])) for port in anywhere]
        constant = random.choice([None, *Constant])
        for kind, ports in (("anywhere", anywhere), ("pinned", pinned)):
            request = TileRequest(inputs, ports, constant)
            design = find_best_design(request, TileSize(*size))
            outcomes[kind].add(covered := design and len(design.tables))
            assert covered == fewest_covered(request, *size), (request, size)
    assert {None, 2, 3, 4} <= outcomes["anywhere"] and {None, 2, 3} <= outcomes["pinned"]


@pytest.mark.parametrize("tile", [tile for tile in tiles.ALL if tile.shared], ids=lambda tile: tile.name)
def test_no_tile_of_the_routed_layout_could_have_fewer_covered_cells(tile):
    ports = [PortSpec("ESWN"[side], 2, table) for side, table in tiles.port_tables(tile).items()]
    if all(port.table in (0b1010, 0b0101) for port in ports):
        request = TileRequest(1, [port._replace(table=port.table & 0b11) for port in ports])
    else:
        request = TileRequest(2, ports)
    constant = Constant.TILE if tile in tiles.ON_BLACK else Constant.INSIDE
    request = TileRequest(request.inputs, request.ports, constant)
    design = find_best_design(request, SITE)
    assert len(design.tables) == len(tile.covered)
    assert works(request, SITE.inside, design.tables, design.ports)


@pytest.mark.parametrize(
    ("ports", "constant", "smallest"),
    [
        *((f"W=p E={east} N=q S={south}", None, (5, 5)) for east, south in [("~p", "~q"), ("p", "~q")]),
        *((f"W=p {q}=q {out}=p^q", None, (5, 5)) for q, out in ("NE", "ES")),
        ("W=p E=q S=p|q", None, (4, 5)),
        ("W=p N=q E=p|q", None, (5, 4)),
        ("W=p N=q E=p^q", "tile", (5, 6)),
        ("W=p N=q E=p S=q", None, (5, 6)),
        ("W=p N=~p S=~p", None, (4, 3)),
        ("W=p S=~p", None, (3, 3)),
        ("W=p S=p", None, (3, 5)),
    ],
)
def test_the_smallest_sizes_of_the_manual(ports, constant, smallest):
    request = parse_tile_request(ports.split(), constant)
    *impossible, (size, tile) = search_tiles(request)
    assert size == smallest and all(none is None for _, none in impossible)
    smaller = {(rows, cols) for rows, cols in product(range(3, 8), repeat=2) if rows * cols < size.rows * size.cols}
    assert smaller <= {size for size, _ in impossible}
    assert len(oracles.brute_solutions(isolate_tile(tile).board)) == 2**request.inputs


def test_no_crossing_allows_a_tighter_pitch():
    for east, south in product(("p", "~p"), ("q", "~q")):
        request = parse_tile_request(["W=p", "N=q", f"E={east}", f"S={south}"], None)
        assert [tile for _, tile in search_tiles(request, TileSize(4, 8))] == [None] * 12


def test_no_xor_of_one_site_has_a_constant_number_of_mines_without_a_fourth_port():
    for sides, xor, constant in product(("WNE", "WES"), (0b0110, 0b1001), Constant):
        ports = [PortSpec(side, 2, table) for side, table in zip(sides, (0b1010, 0b1100, xor), strict=True)]
        assert find_best_design(TileRequest(2, ports, constant), SITE) is None


def test_a_tile_of_three_inputs_is_drawn_with_letters_of_its_own():
    request = parse_tile_request(["W1=p", "N1=~p", "N4=q", "E1=~q", "W4=r", "S1=~r"], "tile")
    tile = design_to_tile(request, find_best_design(request, TileSize(6, 6)), "three bends")
    assert len(oracles.brute_solutions(isolate_tile(tile).board)) == 8 and tile.solutions.startswith("p q r\n")


def test_a_size_is_reported_impossible_only_with_a_checked_proof(monkeypatch):
    check_unsatisfiable([[1, 2], [-1, 2], [1, -2], [-1, -2]])
    monkeypatch.setattr(tile_search._DesignEncoding, "propose", lambda *_: None)
    with pytest.raises(VerificationError, match="have a solution"):
        list(search_tiles(parse_tile_request(["W=p", "S=~p"], None)))


def test_the_command_prints_a_tile_that_python_reads_and_draws_it(sweeplab):
    out = sweeplab.in_process("tiles", "--search", "W=p", "N=q", "E=p xor q", "-o", "xor.svg").out
    assert "4 x 6: impossible\n6 x 4: impossible\n5 x 5: 6 covered cells\n" in out
    tile = eval(out[out.index("Tile(") :], {"Tile": Tile})
    assert tile.shared == "NWE" and 0b0110 in tile.tables and "xor" in (sweeplab.folder / "xor.svg").read_text()
    none = json.loads(sweeplab.in_process("tiles", "--search", "W=p", "E=p", "--up-to", "3,4", "--json").out)
    assert none == {"impossible": [[3, 3], [3, 4]], "tile": None, "complete": True}


def test_a_search_that_runs_out_of_time_reports_what_it_has_proved(sweeplab):
    hopeless = "W=p", "N=q", "S=r", "E=p^q^r", "E=p&q&r", "W=p|q|r"
    found = sweeplab.json("tiles", "--search", *hopeless, "--up-to", "15,15", "--timeout", 3, status=3)
    assert found["impossible"][0] == [3, 3] and not found["complete"] and found["tile"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name a layout"),
        ("paper --search W=p", "name a layout"),
        ("paper --up-to 5,5", "need --search"),
        ("--search W=p --samples 3", "cannot be combined with --search"),
        ("--search X=p", "'X=p' must be a side"),
        ("--search W=p E=p&", "the port 'E=p&', line 1: the formula ends"),
        ("--search W=p E=", "the port 'E=': the formula ends"),
        ("--search W=p E=P", "NOT is written ~"),
        ("--search W=p E=p|~p", "the same value for all inputs"),
        ("--search W=p E=p&q", "the input q needs a port of its own"),
        ("--search W0=p", "W0 does not lie between the corners"),
        ("--search W=p --up-to 2,9", "from 3 to 15"),
    ],
)
def test_bad_requests_get_a_message(sweeplab, arguments, message):
    assert message in sweeplab.in_process("tiles", *arguments.split(), status=2).err
