"""Finds each step the first band that has room for it, once its tracks are chosen.

A step covers the sites of its band from its westmost track to its eastmost. Each track has an integer whose bit b
says that band b is covered there, so the OR of a few integers shows which bands are free all along a span.

Invariant: steps on one band cover no site twice, a step lies below the steps that make its operands, and a signal
starts below the end of the one that had its track before.

Two clauses fit side by side, and a third that reaches across them needs the next band:

>>> from pipeline.core.logic import literal_of
>>> schedule = Schedule(tracks=4)
>>> for track, signal in enumerate([1, 2, 3, 4]):
...     schedule.start_input(signal, track)
>>> for clause in [1, 2], [3, 4], [1, 4]:
...     step = Step(tuple(map(literal_of, clause)), None)
...     schedule.commit(step, schedule.earliest(schedule.demand(step)))
>>> schedule.band_of
[0, 0, 1]
"""

from functools import reduce
from math import ceil
from operator import or_
from typing import NamedTuple

from pipeline.reduction.compact.lattice import board_shape
from pipeline.reduction.steps import Step

# Past this many tracks, neighbours share an integer. That wastes a little room, and bounds the cost of a long span.
_MAX_BUCKETS = 256

# A signal can start on the band after its track was last used, unless one site must stay clear between them. So it must
# above an input, whose north port is loose, and above a meet, whose upper clues would see a loose south port.
_NEXT_BAND = 1
_AFTER_CLEAR_SITE = 2
_NEVER_USED = -_AFTER_CLEAR_SITE  # lets anything start on band 0


class Placement(NamedTuple):
    """Where a circuit's steps and signals lie on the lattice."""

    steps: list[Step]
    band_of: list[int]  # for each of `steps`
    track_of: dict[int, int]  # by signal
    bands: int
    tracks: int
    live: int  # the most signals live at once, in the order that the tracks were handed out in

    @property
    def area(self) -> int:
        rows, cols = board_shape(self.bands, self.tracks)
        return rows * cols


class Demand(NamedTuple):
    """What a step asks for wherever its result goes: the tracks from `west` to `east`, on band `ready` or later."""

    west: int
    east: int
    ready: int


class Schedule:
    """Which sites the steps so far cover, and from which band each signal and track is available."""

    def __init__(self, tracks: int) -> None:
        self._tracks_per_bucket = ceil(tracks / _MAX_BUCKETS)
        self._covered = [0] * ceil(tracks / self._tracks_per_bucket)  # by bucket, a bit for each band
        self._ready: dict[int, int] = {}  # by signal, the first band that can read it
        self.last_used = [_NEVER_USED] * tracks  # by track, the last band with a step of a signal on it
        self.track_of: dict[int, int] = {}
        self.band_of: list[int] = []

    def start_input(self, signal: int, track: int) -> None:
        self.track_of[signal] = track
        self._ready[signal] = self.last_used[track] + _AFTER_CLEAR_SITE

    def demand(self, step: Step) -> Demand:
        """Every signal that the step needs must have started."""
        tracks = [self.track_of[signal] for signal in step.needs]
        return Demand(min(tracks), max(tracks), max(self._ready[signal] for signal in step.needs))

    def earliest(self, demand: Demand, result_track: int | None = None) -> int:
        """The first band that meets the demand, and on which the step's result, if any, can start down its track."""
        west, east, ready = demand
        if result_track is not None:
            sides_meet = west < result_track < east
            ready = max(ready, self.last_used[result_track] + (_AFTER_CLEAR_SITE if sides_meet else _NEXT_BAND))
            west, east = min(west, result_track), max(east, result_track)
        covered = reduce(or_, self._covered[self._buckets(west, east)])
        return ready + _lowest_clear_bit(covered >> ready)

    def commit(self, step: Step, band: int, result_track: int | None = None) -> None:
        """Puts the step where `earliest` found room for it."""
        if step.makes is not None and result_track is not None:
            self.track_of[step.makes] = result_track
            self._ready[step.makes] = band + _NEXT_BAND
        tracks = [self.track_of[signal] for signal in step.signals]
        span, band_bit = self._buckets(min(tracks), max(tracks)), 1 << band
        self._covered[span] = [covered | band_bit for covered in self._covered[span]]
        for track in tracks:
            self.last_used[track] = max(self.last_used[track], band)
        self.band_of.append(band)

    def finished(self, steps: list[Step], live: int) -> Placement:
        """`steps` are those committed, in that order. Tracks that no signal took are left out."""
        renumbered = {track: number for number, track in enumerate(sorted(set(self.track_of.values())))}
        track_of = {signal: renumbered[track] for signal, track in self.track_of.items()}
        return Placement(steps, self.band_of, track_of, bands=max(self.band_of) + 1, tracks=len(renumbered), live=live)

    def _buckets(self, west: int, east: int) -> slice:
        return slice(west // self._tracks_per_bucket, east // self._tracks_per_bucket + 1)


def _lowest_clear_bit(bits: int) -> int:
    """Adding one flips that bit and all below it.

    >>> _lowest_clear_bit(0b1011)
    2
    """
    flipped = bits ^ (bits + 1)
    return flipped.bit_length() - 1
