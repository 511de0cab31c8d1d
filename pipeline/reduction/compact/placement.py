"""Gives each signal a track and each step a band, so that the compact board is small.

The board is a lattice of *sites*, each with room for one square tile. A column of sites is a *track*, and a row is a
*band*. A step covers the sites of its band from its westmost track to its eastmost.

Placement is register allocation with geometry. The steps are taken in order. A new signal gets a free track near the
step's other signals, the step gets the first band with room for it, and a signal releases its track after its last
step. A few orders and numbers of spare tracks are tried. The smallest result is tried again with its tracks reordered.

Invariant: signals that share a track are never live together, and the steps keep the rules of `_Schedule`. There is no
randomness, and the effort is set by the circuit's size, so a circuit always gets the same board.

Signal 3 is x1 OR x2, signal 4 is x1 OR 3, and 4 is asserted. Signal 4 takes over the track of x2. Its operands meet
there from both sides, which needs an empty site above, so band 1 has no step:

    band 0    x1 --- x2 --> 3
    band 1    |             |
    band 2    x1 --> 4 <--- 3
    band 3           4 asserted

>>> from pipeline.model.logic import literal_of
>>> x1, x2, gate_3, gate_4 = map(literal_of, (1, 2, 3, 4))
>>> placement = place([Step((x1, x2), result=3), Step((x1, gate_3), result=4), Step((gate_4,), result=None)])
>>> placement.track_of, placement.band_of
({1: 0, 2: 1, 3: 2, 4: 1}, [0, 2, 3])
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from itertools import islice, product
from math import ceil
from operator import attrgetter, or_
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.model.logic import Numbers
from pipeline.reduction.scheduling import Step, candidate_orders, max_live, nearest

TO_PORT = 2  # cells from a tile's centre to each of its ports
_TILE_SIZE = 2 * TO_PORT + 1
_SHARED_ROWS = 1  # tiles on a track overlap, because they share a port
_GAP_COLS = 1  # between the tiles on a band
_CUT_COLS = 1  # no tile on the first track has a west port, so that column is cut off
_ROW_PITCH = _TILE_SIZE - _SHARED_ROWS
_COL_PITCH = _TILE_SIZE + _GAP_COLS

# A signal can start on the band after its track was last used. Two kinds need an empty site above them instead: an
# input, whose north port is unconnected, and a meet, whose upper clues would touch an unconnected south port.
_NEXT_BAND = 1
_AFTER_EMPTY_SITE = 2
_NEVER_USED = -_AFTER_EMPTY_SITE  # lets anything start on band 0

# Changing any of these changes boards, which must stay the same from release to release.
_EFFORT = 10_000  # steps placed, over all attempts
_SPARE_TRACKS = (0.1, 0.3, 0.0, 0.5)  # as shares of the live signals: room to keep related signals together
_NEAREST = 6  # free tracks that a new signal considers on each side
_BAND_COST = 4  # for a step, lying one band lower costs as much as spanning this many more tracks
_MAX_BUCKETS = 256  # with more tracks, neighbours share a bitmask, which wastes some room but keeps long spans cheap
_MIN_TRACKS_TO_REORDER = 4
_MAX_RESTARTS = 20
_TRACKS_PER_RESTART = 3
_RESTART_EFFORT = 10_000  # steps, over all restarts
_MAX_ROUNDS = 15  # of moving the tracks, from each start


def board_shape(bands: int, tracks: int) -> tuple[int, int]:
    """Return the rows and columns of a board with this lattice.

    >>> board_shape(bands=1, tracks=2), site_centre(band=0, track=1)
    ((5, 10), (2, 7))
    """
    return _ROW_PITCH * bands + _SHARED_ROWS, _COL_PITCH * tracks - _GAP_COLS - _CUT_COLS


def site_corner(band: Numbers, track: Numbers) -> tuple[Numbers, Numbers]:
    """Return the row and column of a site's top left cell."""
    return _ROW_PITCH * band, _COL_PITCH * track - _CUT_COLS


def site_centre(band: int, track: int) -> tuple[int, int]:
    top, left = site_corner(band, track)
    return top + TO_PORT, left + TO_PORT


class Placement(NamedTuple):
    """Where a circuit's steps and signals lie on the lattice."""

    steps: list[Step]
    band_of: list[int]  # for each of `steps`
    track_of: dict[int, int]  # by signal
    bands: int
    tracks: int
    live: int  # the most signals live at once, in the order in which the tracks were allocated

    @property
    def area(self) -> int:
        rows, cols = board_shape(self.bands, self.tracks)
        return rows * cols


def place(steps: list[Step]) -> Placement:
    """Return the smallest of a few placements of the steps."""
    if not steps:
        return Placement(steps=[], band_of=[], track_of={}, bands=0, tracks=1, live=0)
    area = attrgetter("area")
    attempts = islice(product(_SPARE_TRACKS, candidate_orders(steps)), max(1, _EFFORT // len(steps)))
    best = min((_TrackAllocator(order, spare).place() for spare, order in attempts), key=area)
    if best.tracks < _MIN_TRACKS_TO_REORDER:
        return best
    return min(best, _reorder_tracks(best), key=area)


class _Demand(NamedTuple):
    """What a step needs wherever its result goes: the tracks from `west` to `east`, on band `ready` or later."""

    west: int
    east: int
    ready: int


class _Schedule:
    """Finds each step the first band that has room for it, once its tracks are chosen.

    Each track has a bitmask whose bit b says that band b is covered there. The OR of a few masks then shows which bands
    are free along a whole span.

    Invariant: steps on one band cover no site twice, a step lies below the steps that make its operands, and a signal
    starts below the end of the one that had its track before.

    Two clauses fit side by side, and a third that reaches across them needs the next band:

    >>> from pipeline.model.logic import literal_of
    >>> schedule = _Schedule(tracks=4)
    >>> for track, signal in enumerate([1, 2, 3, 4]):
    ...     schedule.start_input(signal, track)
    >>> for clause in [1, 2], [3, 4], [1, 4]:
    ...     step = Step(tuple(map(literal_of, clause)), None)
    ...     schedule.commit(step, schedule.earliest_band(schedule.demand(step)))
    >>> schedule.band_of
    [0, 0, 1]
    """

    def __init__(self, tracks: int) -> None:
        self._tracks_per_bucket = ceil(tracks / _MAX_BUCKETS)
        self._covered = [0] * ceil(tracks / self._tracks_per_bucket)  # by bucket, a bit for each band
        self._ready: dict[int, int] = {}  # by signal, the first band that can read it
        self.last_used = [_NEVER_USED] * tracks  # by track, the last band on which a step uses it
        self.track_of: dict[int, int] = {}
        self.band_of: list[int] = []

    def start_input(self, signal: int, track: int) -> None:
        self.track_of[signal] = track
        self._ready[signal] = self.last_used[track] + _AFTER_EMPTY_SITE

    def demand(self, step: Step) -> _Demand:
        """Return the step's demand. Every signal that it needs must have a track already."""
        tracks = [self.track_of[signal] for signal in step.needs]
        return _Demand(min(tracks), max(tracks), max(self._ready[signal] for signal in step.needs))

    def earliest_band(self, demand: _Demand, result_track: int | None = None) -> int:
        """Return the first band that meets the demand, and on which the result, if any, can start down its track."""
        west, east, ready = demand
        if result_track is not None:
            is_meet = west < result_track < east
            ready = max(ready, self.last_used[result_track] + (_AFTER_EMPTY_SITE if is_meet else _NEXT_BAND))
            west, east = min(west, result_track), max(east, result_track)
        covered = reduce(or_, self._covered[self._buckets(west, east)])
        return ready + _lowest_clear_bit(covered >> ready)

    def commit(self, step: Step, band: int, result_track: int | None = None) -> None:
        """Put the step on the band that `earliest_band` found for it."""
        if step.makes is not None and result_track is not None:
            self.track_of[step.makes] = result_track
            self._ready[step.makes] = band + _NEXT_BAND
        tracks = [self.track_of[signal] for signal in step.signals]
        span, band_bit = self._buckets(min(tracks), max(tracks)), 1 << band
        self._covered[span] = [covered | band_bit for covered in self._covered[span]]
        for track in tracks:
            self.last_used[track] = max(self.last_used[track], band)
        self.band_of.append(band)

    def to_placement(self, steps: list[Step], live: int) -> Placement:
        """Return the placement of `steps`, which were committed in that order. Unused tracks are removed."""
        renumbered = {track: number for number, track in enumerate(sorted(set(self.track_of.values())))}
        track_of = {signal: renumbered[track] for signal, track in self.track_of.items()}
        return Placement(steps, self.band_of, track_of, bands=max(self.band_of) + 1, tracks=len(renumbered), live=live)

    def _buckets(self, west: int, east: int) -> slice:
        return slice(west // self._tracks_per_bucket, east // self._tracks_per_bucket + 1)


def _lowest_clear_bit(bits: int) -> int:
    """Return the position of the lowest 0. Adding one flips that bit and all below it.

    >>> _lowest_clear_bit(0b1011)
    2
    """
    flipped = bits ^ (bits + 1)
    return flipped.bit_length() - 1


class _TrackAllocator:
    """Allocates tracks in one greedy pass over the steps."""

    def __init__(self, order: list[Step], spare: float) -> None:
        self._order = order
        self._live = max_live(order)
        tracks = self._live + int(self._live * spare)
        self._schedule = _Schedule(tracks)
        self._free = list(range(tracks))  # from west to east
        self._focus = 0  # new signals go near this track, the middle of those last worked on

    def place(self) -> Placement:
        schedule = self._schedule
        steps_left = Counter(signal for step in self._order for signal in step.signals)
        for step in self._order:
            self._start_inputs(step)
            demand = schedule.demand(step)
            if step.makes is None:
                schedule.commit(step, schedule.earliest_band(demand))
            else:
                self._commit_with_result(step, demand)
            for signal in step.signals:
                steps_left[signal] -= 1
                if not steps_left[signal]:
                    insort(self._free, schedule.track_of[signal])
        return schedule.to_placement(self._order, self._live)

    def _start_inputs(self, step: Step) -> None:
        """Give each input that is new in this step a track that is near, and has been free for long."""
        track_of, last_used = self._schedule.track_of, self._schedule.last_used
        if placed := [track_of[signal] for signal in step.needs if signal in track_of]:
            self._focus = (min(placed) + max(placed)) // 2
        for signal in step.needs:
            if signal not in track_of:
                nearby = nearest(self._free, self._focus, _NEAREST)
                track = min(nearby, key=lambda track: last_used[track] + abs(track - self._focus))
                self._take(track)
                self._schedule.start_input(signal, track)

    def _commit_with_result(self, step: Step, demand: _Demand) -> None:
        """Give the result the track that makes the step early and short. Ties go to the most central track."""
        west, east, _ = demand
        self._focus = (west + east) // 2
        choices = []
        for track in nearest(self._free, self._focus, _NEAREST):
            band = self._schedule.earliest_band(demand, track)
            span = max(east, track) - min(west, track)
            cost, off_centre = _BAND_COST * band + span, abs(track - self._focus)
            choices.append((cost, off_centre, track, band))
        _, _, track, band = min(choices)
        self._take(track)
        self._schedule.commit(step, band, track)

    def _take(self, track: int) -> None:
        del self._free[bisect_left(self._free, track)]


def _reorder_tracks(placement: Placement) -> Placement:
    """Reorder the tracks so that more steps fit side by side, and schedule the steps again.

    The load at a position is the number of steps that span it. Each of them needs a band of its own, so the peak load
    is a lower bound on the bands. The barycentre heuristic lowers it: each track repeatedly moves to the mean of the
    middles of its steps. This is done from a few starting orders, and the best order seen is kept.

    Invariant: tracks move as wholes, so the signals that share one still follow each other in the same order.

    Two clauses over interleaved tracks need a band each, until the tracks are reordered:

    >>> from pipeline.model.logic import literal_of
    >>> steps = [Step((literal_of(1), literal_of(3)), None), Step((literal_of(2), literal_of(4)), None)]
    >>> before = Placement(steps, band_of=[0, 1], track_of={1: 0, 2: 1, 3: 2, 4: 3}, bands=2, tracks=4, live=4)
    >>> after = _reorder_tracks(before)
    >>> after.track_of, after.band_of
    ({1: 0, 3: 1, 2: 2, 4: 3}, [0, 0])
    """
    _, position_of = min(_track_orders(placement))
    track_of = {signal: position_of[track] for signal, track in placement.track_of.items()}
    order = _sort_by_critical_path(placement.steps, track_of)

    schedule = _Schedule(placement.tracks)
    for step in order:
        for signal in step.needs:
            if signal not in schedule.track_of:
                schedule.start_input(signal, track_of[signal])
        result_track = None if step.makes is None else track_of[step.makes]
        schedule.commit(step, schedule.earliest_band(schedule.demand(step), result_track), result_track)
    return schedule.to_placement(order, placement.live)


def _track_orders(placement: Placement) -> Iterator[tuple[int, list[int]]]:
    """Yield the peak load and the new position of each track, for every order that the heuristic visits."""
    steps, tracks = placement.steps, placement.tracks
    # The tracks of all steps in one array, one step after another.
    members = np.array([placement.track_of[signal] for step in steps for signal in step.signals])
    step_sizes = np.array([len(step.signals) for step in steps])
    step_starts = np.cumsum(step_sizes) - step_sizes
    steps_on_track = np.bincount(members, minlength=tracks)

    restarts = min(_MAX_RESTARTS, tracks // _TRACKS_PER_RESTART, _RESTART_EFFORT // len(steps))
    for restart in range(restarts + 1):
        stride = restart + 1  # a stride of one keeps the present order, and the others shuffle it
        position_of = _ranks(np.arange(tracks) * stride % (tracks + 1))
        for _ in range(min(tracks, _MAX_ROUNDS)):
            west = np.minimum.reduceat(position_of[members], step_starts)
            east = np.maximum.reduceat(position_of[members], step_starts)
            yield _peak_load(west, east, tracks), position_of.tolist()
            doubled_middles = np.repeat(west + east, step_sizes)
            position_of = _ranks(np.bincount(members, weights=doubled_middles, minlength=tracks) / steps_on_track)


def _ranks(keys: Ints | Floats) -> Ints:
    return np.argsort(np.argsort(keys, kind="stable"))


def _peak_load(west: Ints, east: Ints, tracks: int) -> int:
    opening = np.bincount(west, minlength=tracks + 1)
    closing = np.bincount(east + 1, minlength=tracks + 1)
    return int(np.cumsum(opening - closing).max())


def _sort_by_critical_path(steps: list[Step], track_of: dict[int, int]) -> list[Step]:
    """Put first the steps that the longest chain of other steps waits for. Ties go from west to east.

    The readers of a step's result wait for it, and so do the signals that take over its tracks.
    """
    successor = _successors(steps, track_of)
    chain_of_step = [0] * len(steps)
    chain_of_signal: dict[int | None, int] = {}  # the longest among its steps
    for number, step in reversed(list(enumerate(steps))):
        waiting = [step.result, *map(successor.get, step.signals)]
        chain = chain_of_step[number] = 1 + max(chain_of_signal.get(signal, 0) for signal in waiting)
        for signal in step.signals:
            chain_of_signal[signal] = max(chain_of_signal.get(signal, 0), chain)

    def rank(number: int) -> tuple[int, int]:
        west = min(track_of[signal] for signal in steps[number].signals)
        return -chain_of_step[number], west

    return [steps[number] for number in sorted(range(len(steps)), key=rank)]


def _successors(steps: list[Step], track_of: dict[int, int]) -> dict[int, int]:
    """Map each signal to the one that takes over its track, if any does."""
    holder: dict[int, int] = {}
    successor = {}
    for signal in dict.fromkeys(signal for step in steps for signal in step.signals):
        track = track_of[signal]
        if track in holder:
            successor[holder[track]] = signal
        holder[track] = signal
    return successor
