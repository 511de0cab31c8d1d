"""Plans compact boards, on which signals run down tracks and gates run along bands.

`scheduling` turns the circuit into steps, each an OR, and `placement` gives each signal a track and each step a band.
This module then chooses the tile at every site. The bands are laid first. Then each signal runs down its track, from
its first step to its last: an empty site becomes plain track, and a wire becomes a crossing.

Invariant: the inputs decide every covered cell, and the asserted cells all hold mines exactly when the goal is true.

x1 OR x2 is one band of two sites. The inputs are read at their north ports, and the last east port is asserted:

>>> network = Network(num_inputs=2)
>>> floor = plan(network, network.any_of([literal_of(1), literal_of(2)]), free=False)
>>> (floor.rows, floor.cols), [(probe.row, probe.col) for probe in floor.inputs], floor.asserted
((5, 10), [(0, 1), (0, 7)], [(2, 9)])
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import get_args

import numpy as np

from pipeline.core.arrays import Ints, groups, ranges
from pipeline.model.logic import FALSE, Numbers, literal_of, negated_if, variable_of
from pipeline.model.network import Network
from pipeline.reduction.compact import tiles
from pipeline.reduction.compact.placement import TO_PORT, Placement, board_shape, place, site_centre, site_corner
from pipeline.reduction.plan import FloorPlan, Probe, Stamps
from pipeline.reduction.scheduling import build_steps, measure_steps
from pipeline.reduction.tile import Tile

# Arrays store a tile as its index in `_TILES`, called its kind, and the end of a tile as its index in `_ENDS`.
_TILES = (None, *tiles.ALL)
_KIND = {tile: kind for kind, tile in enumerate(_TILES)}
_ENDS: tuple[tiles.End, ...] = get_args(tiles.End)
_SHARED, _LOOSE, _LEFT_OUT = _ENDS.index("shared"), _ENDS.index("loose"), _ENDS.index("none")


def _replacement_table(replacements: dict[Tile | None, Tile]) -> Ints:
    return np.array([_KIND[replacements.get(tile, tile)] for tile in _TILES], np.int8)


# Lookup tables, by kind.
_WITH_TRACK = _replacement_table({None: tiles.TRACK, tiles.WIRE: tiles.CROSSING})
_NEGATING = _replacement_table({tiles.TAP: tiles.NEGATING_TAP, tiles.GATE: tiles.NEGATING_GATE})
_INVERTS_TRACK = np.array([tile in (tiles.CROSSING, tiles.TAP, tiles.GATE) for tile in _TILES])
_STARTS_RESULT = np.array([tile in (tiles.TURN, tiles.MEET) for tile in _TILES])


def plan(network: Network, goal: int, free: bool) -> FloorPlan:
    network, steps = build_steps(network, goal, free)
    goal_signal = steps[-1].result if free else None
    placement = place(steps)
    flows, spans = _Flows(network, placement), _band_spans(placement)
    rows, cols = board_shape(placement.bands, placement.tracks)
    asserted = _asserted_ports(placement)

    def start_of(signal: int) -> tuple[int, int]:
        return site_centre(spans[signal][0], placement.track_of[signal])

    def stamps() -> Iterator[Stamps]:
        """Allocate the sites only now, so that a huge board can be refused first."""
        if steps:
            sites = _Sites(placement)
            sites.lay_bands(flows)
            sites.lay_tracks(spans, network.first_gate)
            yield from sites.stamps()

    return FloorPlan(
        rows=rows,
        cols=cols,
        stamps=stamps,
        logic=[(network, [])],
        inputs=[Probe(row - TO_PORT, col, when=True) for row, col in map(start_of, network.inputs)],
        output=None if goal_signal is None else start_of(goal_signal),
        asserted=asserted,
        unpaired=asserted,
        sizes={"steps": len(steps), "live": placement.live, "bands": placement.bands, "tracks": placement.tracks},
        _remaining=measure_steps(steps, free),
    )


def min_cells(network: Network, goal: int, free: bool) -> int:
    """Return a lower bound on the cells. A step needs a site for each signal, and sites are smallest in one track."""
    _, steps = build_steps(network, goal, free)
    return prod(board_shape(bands=sum(len(step.signals) for step in steps), tracks=1))


def _band_spans(placement: Placement) -> dict[int, tuple[int, int]]:
    """Return the first and the last band of each signal."""
    spans: dict[int, tuple[int, int]] = {}
    for step, band in zip(placement.steps, placement.band_of, strict=True):
        for signal in step.signals:
            first, last = spans.get(signal, (band, band))
            spans[signal] = min(first, band), max(last, band)
    return spans


def _asserted_ports(placement: Placement) -> list[tuple[int, int]]:
    """Return the east port at the end of each asserted step."""
    ports = []
    for step, band in zip(placement.steps, placement.band_of, strict=True):
        if step.result is None:
            row, col = site_centre(band, max(placement.track_of[signal] for signal in step.signals))
            ports.append((row, col + TO_PORT))
    return ports


@dataclass(slots=True)
class _Junction:
    """A site where a step reads an operand or starts its result."""

    band: int
    track: int
    tile: Tile  # a tap, gate, turn or meet; whether it must negate depends on the track, and is decided later
    westward: bool
    p: int  # the literal that arrives along the band; at a meet, from the west
    q: int  # the operand; at a meet, the literal that arrives from the east
    asserted: bool = False  # whether it is the last junction of an asserted step


@dataclass(slots=True)
class _Segment:
    """The sites between two junctions, which only pass the OR on."""

    band: int
    west: int  # its first track
    length: int
    p: int  # the literal that its tiles carry eastward


class _Flows:
    """The junctions and segments that the steps lay along their bands.

    A *flow* starts at a tap on the outermost operand, takes in each further operand at a gate, and runs towards the
    result's track, where it turns south. If there are operands on both sides of that track, two flows meet there. An
    asserted step flows east, and ends at its last operand.

    Invariant: between two junctions, a band carries the OR of the operands that the flow has passed. Each such partial
    OR is added to `network`, so that it has a literal.

    Signal 3 is x1 OR x2, and its track lies west of theirs:

    >>> from pipeline.reduction.scheduling import Step
    >>> network, operands = Network(num_inputs=2), (literal_of(1), literal_of(2))
    >>> step = Step(operands, variable_of(network.add("or", operands)))
    >>> placement = Placement([step], band_of=[0], track_of={3: 0, 1: 1, 2: 2}, bands=1, tracks=3, live=3)
    >>> [(one.track, one.tile.name, one.westward) for one in _Flows(network, placement).junctions]
    [(2, 'tap', True), (1, 'gate', True), (0, 'turn', True)]
    """

    def __init__(self, network: Network, placement: Placement) -> None:
        self._network = network
        self.junctions: list[_Junction] = []
        self.segments: list[_Segment] = []
        track_of = placement.track_of
        for step, band in zip(placement.steps, placement.band_of, strict=True):
            operand_on = {track_of[variable_of(literal)]: literal for literal in step.operands}
            if step.result is None:
                self._lay_flow(band, operand_on, sorted(operand_on), westward=False)
                self.junctions[-1].asserted = True
            elif step.operands:
                self._lay_flows_to_result(band, operand_on, track_of[step.result])

    def _lay_flows_to_result(self, band: int, operand_on: dict[int, int], end: int) -> None:
        west = sorted(track for track in operand_on if track < end)
        east = sorted((track for track in operand_on if track > end), reverse=True)
        if west and east:
            from_west = self._lay_flow(band, operand_on, [*west, end], westward=False)
            from_east = self._lay_flow(band, operand_on, [*east, end], westward=True)
            self.junctions.append(_Junction(band, end, tiles.MEET, westward=False, p=from_west, q=from_east))
        else:
            westward = bool(east)
            arriving = self._lay_flow(band, operand_on, [*(west or east), end], westward)
            self.junctions.append(_Junction(band, end, tiles.TURN, westward, p=arriving, q=FALSE))

    def _lay_flow(self, band: int, operand_on: dict[int, int], route: list[int], westward: bool) -> int:
        """Lay one flow over the tracks of `route`, and return the OR of the operands on them."""
        previous, *onward = route
        carried = operand_on[previous]
        self.junctions.append(_Junction(band, previous, tiles.TAP, westward, p=FALSE, q=carried))
        for track in onward:
            # Wires and crossings are never mirrored: one that carries a literal east carries its negation west.
            eastward = negated_if(carried, westward)
            between = abs(track - previous) - 1
            self.segments.append(_Segment(band, min(previous, track) + 1, between, eastward))
            if track in operand_on:
                self.junctions.append(_Junction(band, track, tiles.GATE, westward, p=carried, q=operand_on[track]))
                carried = self._network.add("or", (carried, operand_on[track]))
            previous = track
        return carried


class _Sites:
    """The tile and literals at each site. The sites are numbered from west to east, one band after another.

    Invariant: on a track, a tile's q is the negation of what its north port holds. Every crossing, tap and gate inverts
    the track, so q alternates between the signal and its negation. A tap or gate whose q is not the operand that its
    step wants is replaced by its negating version.

    x1 is asserted on two bands. An input's first port holds the input, so the first tap has q = NOT x1 and must negate.
    It inverts the track, so the second need not:

    >>> from pipeline.reduction.scheduling import Step
    >>> step = Step((literal_of(1),), result=None)
    >>> placement = Placement([step, step], band_of=[0, 1], track_of={1: 0}, bands=2, tracks=1, live=1)
    >>> sites = _Sites(placement)
    >>> sites.lay_bands(_Flows(Network(num_inputs=1), placement))
    >>> sites.lay_tracks(_band_spans(placement), first_gate=2)
    >>> for group in sites.stamps():
    ...     print(group.tile.name, "at row", group.rows.item(), "has q = x1:", group.q.item() == literal_of(1))
    tap at row 4 has q = x1: True
    negating tap at row 0 has q = x1: False
    """

    def __init__(self, placement: Placement) -> None:
        self._tracks, self._track_of = placement.tracks, placement.track_of
        size = placement.bands * placement.tracks
        self._kind = np.full(size, _KIND[None], np.int8)
        self._north = np.full(size, _SHARED, np.int8)
        self._south = np.full(size, _SHARED, np.int8)
        self._westward = np.zeros(size, bool)
        self._asserted = np.zeros(size, bool)
        self._on_input = np.zeros(size, bool)  # whether its track carries an input
        self._p = np.zeros(size, np.int32)
        self._q = np.zeros(size, np.int32)

    def _site(self, band: Numbers, track: Numbers) -> Numbers:
        return band * self._tracks + track

    def lay_bands(self, flows: _Flows) -> None:
        segments, junctions = flows.segments, flows.junctions
        starts = np.array([self._site(segment.band, segment.west) for segment in segments], np.int64)
        lengths = np.array([segment.length for segment in segments], np.int64)
        sites = ranges(starts, lengths)
        self._kind[sites] = _KIND[tiles.WIRE]
        self._p[sites] = np.repeat([segment.p for segment in segments], lengths)

        sites = np.array([self._site(junction.band, junction.track) for junction in junctions], np.int64)
        self._kind[sites] = [_KIND[junction.tile] for junction in junctions]
        self._westward[sites] = [junction.westward for junction in junctions]
        self._asserted[sites] = [junction.asserted for junction in junctions]
        self._p[sites] = [junction.p for junction in junctions]
        self._q[sites] = [junction.q for junction in junctions]

    def lay_tracks(self, spans: dict[int, tuple[int, int]], first_gate: int) -> None:
        """Run all signals down their tracks, across the bands that `lay_bands` has laid."""
        signal, track = np.array(list(spans)), np.array([self._track_of[signal] for signal in spans])
        first_band, last_band = np.array(list(spans.values())).T
        is_input = signal < first_gate
        lengths = last_band - first_band + 1
        starts = np.cumsum(lengths) - lengths  # the index of each signal's first site in `sites`
        sites = self._site(ranges(first_band, lengths), np.repeat(track, lengths))
        kind = _WITH_TRACK.take(self._kind[sites])

        # An input's first port holds the input, and a result's holds its negation.
        first_q = literal_of(signal, negated=is_input)
        inverts = _INVERTS_TRACK.take(kind)
        inversions_before: Ints = np.cumsum(inverts) - inverts
        inversions_above = inversions_before - np.repeat(inversions_before[starts], lengths)
        track_q = negated_if(np.repeat(first_q, lengths), inversions_above & 1)

        band_q = self._q[sites]
        self._kind[sites] = np.where(band_q == track_q, kind, _NEGATING.take(kind))
        self._q[sites] = np.where(_STARTS_RESULT.take(kind), band_q, track_q)
        self._on_input[sites] = np.repeat(is_input, lengths)

        # An input's first port, and the south port of each tile that inverts, have no opposite cell in their own tile.
        # They alternate, so an even number of them hold a constant number of mines. If it is odd, the last is left out.
        unpaired_ports = np.add.reduceat(inverts.astype(np.int64), starts) + is_input
        self._north[self._site(first_band, track)] = _LOOSE
        self._south[self._site(last_band, track)] = np.where(unpaired_ports % 2, _LEFT_OUT, _LOOSE)

    def stamps(self) -> Iterator[Stamps]:
        for _, sites in groups(self._group_keys()):
            example = sites[0]
            tile = _TILES[self._kind[example]]
            if tile is None:
                continue
            part = _part_of(tile, bool(self._asserted[example]), bool(self._on_input[example]))
            north, south = _ENDS[self._north[example]], _ENDS[self._south[example]]
            variant = tiles.variant(tile, bool(self._westward[example]), north, south)
            rows, cols = site_corner(*np.divmod(sites, self._tracks))
            yield Stamps(variant, part, rows, cols, self._p[sites], self._q[sites])

    def _group_keys(self) -> Ints:
        """Return a key for each site, equal for sites that differ only in p and q. Each property is one digit of it."""
        keys = self._kind.astype(np.int16)  # NumPy sorts 16-bit keys in linear time
        for digit, base in (
            (self._westward, 2),
            (self._north, len(_ENDS)),
            (self._south, len(_ENDS)),
            (self._asserted, 2),
            (self._on_input, 2),
        ):
            keys *= base
            keys += digit
        return keys


def _part_of(tile: Tile, asserted: bool, on_input: bool) -> str:
    """Return the part of the floor plan that a site belongs to, for pictures."""
    if asserted:
        return "output"
    if tile is tiles.TRACK and on_input:
        return "variable"
    if tile in (tiles.TRACK, tiles.WIRE):
        return "wiring"
    if tile is tiles.CROSSING:
        return "crossing"
    return "gate"
