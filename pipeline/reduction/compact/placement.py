"""Gives each signal a track and each step a band, so that the board is small.

This is register allocation with geometry. The steps are taken in order. A new signal gets a free track near the step's
other signals, the step gets the first band with room for it, and a signal gives its track back after its last step.
A few orders and numbers of spare tracks are tried. The smallest result is tried once more with its tracks sorted.

Invariant: signals that share a track are never live together, and the steps keep the rules of `Schedule`. There is no
randomness, and the effort is set by the circuit's size, so a circuit always gets the same board.

Signal 3 is x1 OR x2, signal 4 is x1 OR 3, and 4 is asserted. Signal 4 takes over the track of x2. Its operands meet
there from both sides, which needs a clear site above, so band 1 has no step:

    band 0    x1 --- x2 --> 3
    band 1    |             |
    band 2    x1 --> 4 <--- 3
    band 3           4 asserted

>>> from pipeline.core.logic import literal_of
>>> x1, x2, gate_3, gate_4 = map(literal_of, (1, 2, 3, 4))
>>> placement = place([Step((x1, x2), result=3), Step((x1, gate_3), result=4), Step((gate_4,), result=None)])
>>> placement.track_of, placement.band_of
({1: 0, 2: 1, 3: 2, 4: 1}, [0, 2, 3])
"""

from bisect import bisect_left, insort
from collections import Counter
from itertools import islice, product
from operator import attrgetter

from pipeline.reduction.compact.schedule import Demand, Placement, Schedule
from pipeline.reduction.compact.sorting import with_sorted_tracks
from pipeline.reduction.orders import most_live, orders
from pipeline.reduction.steps import Step

# Boards depend on these, and a circuit must keep its board.
_EFFORT = 10_000  # steps placed, over all attempts
_SPARE_TRACKS = (0.1, 0.3, 0.0, 0.5)  # as shares of the live signals: room to keep related signals together
_NEAREST = 6  # free tracks that a new signal considers on each side
_BAND_COST = 4  # to lie one band lower is as bad for a step as to span this many more tracks
_MIN_TRACKS_TO_SORT = 4


def place(steps: list[Step]) -> Placement:
    if not steps:
        return Placement(steps=[], band_of=[], track_of={}, bands=0, tracks=1, live=0)
    area = attrgetter("area")
    attempts = islice(product(_SPARE_TRACKS, orders(steps)), max(1, _EFFORT // len(steps)))
    best = min((_Allocator(order, spare).placement() for spare, order in attempts), key=area)
    if best.tracks < _MIN_TRACKS_TO_SORT:
        return best
    return min(best, with_sorted_tracks(best), key=area)


class _Allocator:
    """One greedy pass over the steps, which never goes back on a choice."""

    def __init__(self, order: list[Step], spare: float) -> None:
        self._order = order
        self._live = most_live(order)
        tracks = self._live + int(self._live * spare)
        self._schedule = Schedule(tracks)
        self._free = list(range(tracks))  # from west to east
        self._focus = 0  # the track that new signals gather round: the middle of those last worked on

    def placement(self) -> Placement:
        schedule = self._schedule
        steps_left = Counter(signal for step in self._order for signal in step.signals)
        for step in self._order:
            self._start_inputs(step)
            demand = schedule.demand(step)
            if step.makes is None:
                schedule.commit(step, schedule.earliest(demand))
            else:
                self._commit_with_result(step, demand)
            for signal in step.signals:
                steps_left[signal] -= 1
                if not steps_left[signal]:
                    insort(self._free, schedule.track_of[signal])
        return schedule.finished(self._order, self._live)

    def _start_inputs(self, step: Step) -> None:
        """Gives each input that is new in this step a track that is near, and has long been free."""
        track_of, last_used = self._schedule.track_of, self._schedule.last_used
        if placed := [track_of[signal] for signal in step.needs if signal in track_of]:
            self._focus = (min(placed) + max(placed)) // 2
        for signal in step.needs:
            if signal not in track_of:
                track = min(self._nearby(), key=lambda track: last_used[track] + abs(track - self._focus))
                self._take(track)
                self._schedule.start_input(signal, track)

    def _commit_with_result(self, step: Step, demand: Demand) -> None:
        """Gives the result the track that makes the step early and short; of equal ones, the most central."""
        west, east, _ = demand
        self._focus = (west + east) // 2
        choices = []
        for track in self._nearby():
            band = self._schedule.earliest(demand, track)
            span = max(east, track) - min(west, track)
            cost, off_centre = _BAND_COST * band + span, abs(track - self._focus)
            choices.append((cost, off_centre, track, band))
        _, _, track, band = min(choices)
        self._take(track)
        self._schedule.commit(step, band, track)

    def _nearby(self) -> list[int]:
        middle = bisect_left(self._free, self._focus)
        return self._free[max(0, middle - _NEAREST) : middle + _NEAREST]

    def _take(self, track: int) -> None:
        del self._free[bisect_left(self._free, track)]
