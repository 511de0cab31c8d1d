"""Gives each signal a track and each step a band, so that tracks x bands is small.

A track is used again once its signal is dead, and steps whose spans do not overlap share a band. There is no
randomness, and the effort is set by the circuit's size, so a circuit always gets the same board.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from itertools import islice, product
from operator import or_
from typing import NamedTuple

import numpy as np

from pipeline.reduction.compact.steps import Step, most_live, orders

_EFFORT = 10_000  # steps placed, over all attempts
_SPARE_TRACKS = (0.1, 0.3, 0.0, 0.5)  # as shares of the live signals: room to keep related signals together
_NEAREST = 6
_MAX_BUCKETS = 256


class Placement(NamedTuple):
    steps: list[Step]
    band_of: list[int]
    track_of: dict[int, int]
    bands: int
    tracks: int
    live: int

    @property
    def area(self) -> int:
        return (4 * self.bands + 1) * (6 * self.tracks - 2)


def place(steps: list[Step]) -> Placement:
    if not steps:
        return Placement([], [], {}, 0, 1, 0)
    attempts = islice(product(_SPARE_TRACKS, orders(steps)), max(1, _EFFORT // len(steps)))
    best = min((_greedy(order, spare) for spare, order in attempts), key=lambda placement: placement.area)
    if best.tracks > 3:
        best = min(best, _rescheduled(best, _sorted_tracks(best)), key=lambda placement: placement.area)
    return best


class _Schedule:
    """Which sites the steps so far cover, and from which band each signal and track is available."""

    def __init__(self, tracks: int) -> None:
        self._bucket = -(-tracks // _MAX_BUCKETS)
        self._taken = [0] * -(-tracks // self._bucket)  # bit b: band b is covered here
        self.last_used = [-2] * tracks
        self.ready: dict[int, int] = {}
        self.track_of: dict[int, int] = {}
        self.band_of: list[int] = []

    def start_input(self, signal: int, track: int) -> None:
        """One site must stay clear between a signal's end and an input's loose north port."""
        self.track_of[signal], self.ready[signal] = track, self.last_used[track] + 2

    def earliest(self, tracks: list[int], ready: int, result: int | None) -> int:
        low, high = min(tracks), max(tracks)
        if result is not None:
            # So must one above a meet, whose upper clues would see a loose south port.
            ready = max(ready, self.last_used[result] + 1 + (low < result < high))
            low, high = min(low, result), max(high, result)
        taken = reduce(or_, self._taken[low // self._bucket : high // self._bucket + 1]) >> ready
        return ready + (taken ^ (taken + 1)).bit_length() - 1

    def commit(self, step: Step, band: int) -> None:
        tracks = [self.track_of[signal] for signal in step.signals]
        span, bit = slice(min(tracks) // self._bucket, max(tracks) // self._bucket + 1), 1 << band
        self._taken[span] = [taken | bit for taken in self._taken[span]]
        for track in tracks:
            self.last_used[track] = max(self.last_used[track], band)
        if step.operands and step.result is not None:
            self.ready[step.result] = band + 1
        self.band_of.append(band)

    def finished(self, steps: list[Step], live: int) -> Placement:
        used = {track: number for number, track in enumerate(sorted(set(self.track_of.values())))}
        track_of = {signal: used[track] for signal, track in self.track_of.items()}
        return Placement(steps, self.band_of, track_of, max(self.band_of) + 1, len(used), live)


def _sources(step: Step) -> list[int]:
    return [literal >> 1 for literal in step.operands] or step.signals


def _greedy(order: list[Step], spare: float) -> Placement:
    live = most_live(order)
    count = live + int(live * spare)
    schedule, free, centre = _Schedule(count), list(range(count)), 0
    remaining = Counter(signal for step in order for signal in step.signals)

    def nearby() -> list[int]:
        middle = bisect_left(free, centre)
        return free[max(0, middle - _NEAREST) : middle + _NEAREST]

    for step in order:
        sources = _sources(step)
        if placed := [schedule.track_of[signal] for signal in sources if signal in schedule.track_of]:
            centre = (min(placed) + max(placed)) // 2
        for signal in sources:
            if signal not in schedule.track_of:
                track = min(nearby(), key=lambda t: schedule.last_used[t] + abs(t - centre))
                del free[bisect_left(free, track)]
                schedule.start_input(signal, track)
        tracks = [schedule.track_of[signal] for signal in sources]
        ready = max(schedule.ready[signal] for signal in sources)
        if step.operands and step.result is not None:
            low, high = min(tracks), max(tracks)
            centre = (low + high) // 2
            bands = {track: schedule.earliest(tracks, ready, track) for track in nearby()}
            track = min(bands, key=lambda t: (4 * bands[t] + max(high, t) - min(low, t), abs(t - centre)))
            del free[bisect_left(free, track)]
            schedule.track_of[step.result] = track
            schedule.commit(step, bands[track])
        else:
            schedule.commit(step, schedule.earliest(tracks, ready, None))
        for signal in step.signals:
            remaining[signal] -= 1
            if not remaining[signal]:
                insort(free, schedule.track_of[signal])
    return schedule.finished(order, live)


def _sorted_tracks(placement: Placement) -> dict[int, int]:
    """The tracks in an order that few steps span any one place of.

    Each track moves to the mean of the ends of its steps, again and again; the best order seen is kept.
    """
    members = [[placement.track_of[signal] for signal in step.signals] for step in placement.steps]
    flat, sizes = np.array([track for tracks in members for track in tracks]), np.array(list(map(len, members)))
    starts, count = np.cumsum(sizes) - sizes, placement.tracks
    degree = np.bincount(flat, minlength=count)

    def trials() -> Iterator[tuple[int, list[int]]]:
        for stride in range(1, 2 + min(20, count // 3, _EFFORT // len(members))):
            position = np.argsort(np.argsort(np.arange(count) * stride % (count + 1), kind="stable"))
            for _ in range(min(count, 15)):
                low, high = (ends.reduceat(position[flat], starts) for ends in (np.minimum, np.maximum))
                load = np.cumsum(np.bincount(low, minlength=count + 1) - np.bincount(high + 1, minlength=count + 1))
                yield int(load.max()), position.tolist()
                pull = np.bincount(flat, np.repeat(low + high, sizes), count) / degree
                position = np.argsort(np.argsort(pull, kind="stable"))

    position = min(trials())[1]
    return {signal: position[track] for signal, track in placement.track_of.items()}


def _rescheduled(placement: Placement, track_of: dict[int, int]) -> Placement:
    """The same steps on these tracks: those with the longest chain behind them first, then from west to east."""
    steps = placement.steps
    holder: dict[int, int] = {}
    successor: dict[int, int] = {}  # the signal that takes over a signal's track
    for signal in dict.fromkeys(signal for step in steps for signal in step.signals):
        if track_of[signal] in holder:
            successor[holder[track_of[signal]]] = signal
        holder[track_of[signal]] = signal
    height = [0] * len(steps)
    chain: dict[int | None, int] = {}  # the greatest height of a signal's steps
    for number, step in reversed(list(enumerate(steps))):
        waiting = [successor.get(signal) for signal in step.signals] + [step.result]
        height[number] = 1 + max(chain.get(signal, 0) for signal in waiting)
        for signal in step.signals:
            chain[signal] = max(chain.get(signal, 0), height[number])
    ranked = sorted(range(len(steps)), key=lambda n: (-height[n], min(track_of[signal] for signal in steps[n].signals)))

    schedule, order = _Schedule(placement.tracks), [steps[number] for number in ranked]
    for step in order:
        sources = _sources(step)
        for signal in sources:
            if signal not in schedule.ready:
                schedule.start_input(signal, track_of[signal])
        result = None
        if step.operands and step.result is not None:
            result = schedule.track_of[step.result] = track_of[step.result]
        ready = max(schedule.ready[signal] for signal in sources)
        schedule.commit(step, schedule.earliest([track_of[signal] for signal in sources], ready, result))
    return schedule.finished(order, placement.live)
