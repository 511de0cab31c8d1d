"""Decides the tile at every site of a placement, and the literals that it holds.

The bands are laid first, as `Flows` gives them. Then each signal runs down its track, from its first step to its last:
an empty site becomes plain track, and a wire becomes a crossing. Last, sites that look alike are stamped together.

Invariant: on a track, a tile's q is the negation of what its north port holds. Every crossing, tap and gate inverts the
track, so q alternates between the signal and its negation. A tap or gate whose q is not the operand that its step wants
is replaced by its negating twin.

x1 is asserted on two bands. An input's first port holds the input, so the first tap has q = NOT x1 and must negate.
It inverts the track, so the second need not:

>>> from pipeline.reduction.steps import Step
>>> step = Step((literal_of(1),), result=None)
>>> placement = Placement([step, step], band_of=[0, 1], track_of={1: 0}, bands=2, tracks=1, live=1)
>>> for group in Sites(Network(num_inputs=1), placement).stamps():
...     print(group.tile.name, "at row", group.rows.item(), "has q = x1:", group.q.item() == literal_of(1))
tap at row 4 has q = x1: True
negating tap at row 0 has q = x1: False
"""

from collections.abc import Iterator
from typing import get_args

import numpy as np

from pipeline.core.arrays import Bools, Ints, groups, ranges
from pipeline.core.logic import Numbers, literal_of, negated_if
from pipeline.model.network import Network
from pipeline.reduction.compact import lattice, tiles
from pipeline.reduction.compact.flows import Flows
from pipeline.reduction.compact.schedule import Placement
from pipeline.reduction.plan import Stamps
from pipeline.reduction.tile import Tile

# The arrays hold a tile, or an end of one, as its place in these tuples. A tile's place is called its kind.
_TILES = (None, *tiles.ALL)
_KIND = {tile: kind for kind, tile in enumerate(_TILES)}
_ENDS: tuple[tiles.End, ...] = get_args(tiles.End)
_SHARED, _LOOSE, _LEFT_OUT = _ENDS.index("shared"), _ENDS.index("loose"), _ENDS.index("none")


def _replacing(replacements: dict[Tile | None, Tile]) -> Ints:
    return np.array([_KIND[replacements.get(tile, tile)] for tile in _TILES], np.int8)


# Tables, by kind.
_WITH_TRACK = _replacing({None: tiles.TRACK, tiles.WIRE: tiles.CROSSING})
_NEGATING = _replacing({tiles.TAP: tiles.NEGATING_TAP, tiles.GATE: tiles.NEGATING_GATE})
_INVERTS_TRACK = np.array([tile in (tiles.CROSSING, tiles.TAP, tiles.GATE) for tile in _TILES])
_STARTS_RESULT = np.array([tile in (tiles.TURN, tiles.MEET) for tile in _TILES])


class Sites:
    """The tiles of a placement. Adds a signal to `network` for each partial OR along a band.

    No array is allocated until `stamps` is called, so a board that is too large can be refused first.
    """

    def __init__(self, network: Network, placement: Placement) -> None:
        self._placement = placement
        self._first_gate = network.first_gate
        self._flows = Flows(network, placement)
        self._first_band: dict[int, int] = {}  # by signal
        self._last_band: dict[int, int] = {}
        for step, band in zip(placement.steps, placement.band_of, strict=True):
            for signal in step.signals:
                self._first_band[signal] = min(self._first_band.get(signal, band), band)
                self._last_band[signal] = max(self._last_band.get(signal, band), band)

    def start_of(self, signal: int) -> tuple[int, int]:
        """The row and column of the centre of the signal's first site."""
        return lattice.centre(self._first_band[signal], self._placement.track_of[signal])

    def stamps(self) -> Iterator[Stamps]:
        if not self._placement.steps:
            return
        arrays = _SiteArrays(self._placement.bands, self._placement.tracks)
        arrays.lay_bands(self._flows)
        signals = list(self._first_band)
        arrays.lay_tracks(
            signal=np.array(signals),
            is_input=np.array(signals) < self._first_gate,
            track=np.array([self._placement.track_of[signal] for signal in signals]),
            first_band=np.array([self._first_band[signal] for signal in signals]),
            last_band=np.array([self._last_band[signal] for signal in signals]),
        )
        yield from arrays.stamps()


class _SiteArrays:
    """What stands at each site. The sites are numbered from west to east, one band after another."""

    def __init__(self, bands: int, tracks: int) -> None:
        self._tracks = tracks
        size = bands * tracks
        self._kind = np.full(size, _KIND[None], np.int8)
        self._north = np.full(size, _SHARED, np.int8)
        self._south = np.full(size, _SHARED, np.int8)
        self._westward = np.zeros(size, bool)
        self._asserted = np.zeros(size, bool)
        self._on_input = np.zeros(size, bool)  # its track carries an input
        self._p = np.zeros(size, np.int32)
        self._q = np.zeros(size, np.int32)

    def _site(self, band: Numbers, track: Numbers) -> Numbers:
        return band * self._tracks + track

    def lay_bands(self, flows: Flows) -> None:
        stretches, junctions = flows.stretches, flows.junctions
        starts = np.array([self._site(stretch.band, stretch.west) for stretch in stretches], np.int64)
        lengths = np.array([stretch.length for stretch in stretches], np.int64)
        sites = ranges(starts, lengths)
        self._kind[sites] = _KIND[tiles.WIRE]
        self._p[sites] = np.repeat([stretch.p for stretch in stretches], lengths)

        sites = np.array([self._site(junction.band, junction.track) for junction in junctions], np.int64)
        self._kind[sites] = [_KIND[junction.tile] for junction in junctions]
        self._westward[sites] = [junction.westward for junction in junctions]
        self._asserted[sites] = [junction.asserted for junction in junctions]
        self._p[sites] = [junction.p for junction in junctions]
        self._q[sites] = [junction.q for junction in junctions]

    def lay_tracks(self, signal: Ints, is_input: Bools, track: Ints, first_band: Ints, last_band: Ints) -> None:
        """Runs all signals down their tracks at once, over the bands. Each argument has an entry for each signal."""
        lengths = last_band - first_band + 1
        starts = np.cumsum(lengths) - lengths  # where each signal's own begin among `sites`
        sites = self._site(ranges(first_band, lengths), np.repeat(track, lengths))
        kind = _WITH_TRACK.take(self._kind[sites])

        # An input's first port holds the input, and a result's holds its negation.
        first_q = literal_of(signal, negated=is_input)
        inverts = _INVERTS_TRACK.take(kind)
        inversions_before: Ints = np.cumsum(inverts) - inverts
        inversions_above = inversions_before - np.repeat(inversions_before[starts], lengths)
        track_q = negated_if(np.repeat(first_q, lengths), _odd(inversions_above))

        band_q = self._q[sites]
        self._kind[sites] = np.where(band_q == track_q, kind, _NEGATING.take(kind))
        self._q[sites] = np.where(_STARTS_RESULT.take(kind), band_q, track_q)
        self._on_input[sites] = np.repeat(is_input, lengths)

        # An input's first port, and the south port of each tile that inverts, have no opposite cell in their own tile.
        # They alternate, so an even number of them hold a constant number of mines. Of an odd number, the last goes.
        unpaired_ports = np.add.reduceat(inverts.astype(np.int64), starts) + is_input
        self._north[self._site(first_band, track)] = _LOOSE
        self._south[self._site(last_band, track)] = np.where(_odd(unpaired_ports), _LEFT_OUT, _LOOSE)

    def stamps(self) -> Iterator[Stamps]:
        for _, sites in groups(self._looks()):
            example = sites[0]
            tile = _TILES[self._kind[example]]
            if tile is None:
                continue
            part = _part(tile, bool(self._asserted[example]), bool(self._on_input[example]))
            north, south = _ENDS[self._north[example]], _ENDS[self._south[example]]
            variant = tiles.variant(tile, bool(self._westward[example]), north, south)
            rows, cols = lattice.corner(*np.divmod(sites, self._tracks))
            yield Stamps(variant, part, rows, cols, self._p[sites], self._q[sites])

    def _looks(self) -> Ints:
        """A number for each site, the same for those that differ only in p and q. Each property is a digit of it."""
        yes_or_no = 2
        looks = self._kind.astype(np.int16)  # NumPy sorts 16-bit keys in linear time
        for digit, base in (
            (self._westward, yes_or_no),
            (self._north, len(_ENDS)),
            (self._south, len(_ENDS)),
            (self._asserted, yes_or_no),
            (self._on_input, yes_or_no),
        ):
            looks *= base
            looks += digit
        return looks


def _odd(counts: Ints) -> Ints:
    return counts & 1


def _part(tile: Tile, asserted: bool, on_input: bool) -> str:
    """The job that a site does, as pictures name it."""
    if asserted:
        return "output"
    if tile is tiles.TRACK and on_input:
        return "variable"
    if tile in (tiles.TRACK, tiles.WIRE):
        return "wiring"
    if tile is tiles.CROSSING:
        return "crossing"
    return "gate"
