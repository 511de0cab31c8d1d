"""Reorders the tracks of a placement so that more steps fit side by side, and schedules the steps again.

The load at a position is the number of steps that span it. Each of them needs a band of its own, so the peak load is a
lower bound on the bands. To lower it, each track moves to the mean of the middles of its steps, again and again, from
a few starting orders. The best order seen is kept.

Invariant: tracks move as wholes, so the signals that share one still follow each other in the same order.

Two clauses over interleaved tracks need a band each, until the tracks are sorted:

>>> from pipeline.core.logic import literal_of
>>> steps = [Step((literal_of(1), literal_of(3)), None), Step((literal_of(2), literal_of(4)), None)]
>>> before = Placement(steps, band_of=[0, 1], track_of={1: 0, 2: 1, 3: 2, 4: 3}, bands=2, tracks=4, live=4)
>>> after = with_sorted_tracks(before)
>>> after.track_of, after.band_of
({1: 0, 3: 1, 2: 2, 4: 3}, [0, 0])
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.reduction.compact.schedule import Placement, Schedule
from pipeline.reduction.steps import Step

# Boards depend on these, and a circuit must keep its board.
_MAX_RESTARTS = 20
_TRACKS_PER_RESTART = 3
_RESTART_EFFORT = 10_000  # steps, over all restarts
_MAX_ROUNDS = 15  # of moving the tracks, from each start


class _TrackOrder(NamedTuple):
    """The least is the best."""

    peak_load: int
    position_of: list[int]  # by track


def with_sorted_tracks(placement: Placement) -> Placement:
    position_of = min(_track_orders(placement)).position_of
    track_of = {signal: position_of[track] for signal, track in placement.track_of.items()}
    order = _most_urgent_first(placement.steps, track_of)

    schedule = Schedule(placement.tracks)
    for step in order:
        for signal in step.needs:
            if signal not in schedule.track_of:
                schedule.start_input(signal, track_of[signal])
        result_track = None if step.makes is None else track_of[step.makes]
        schedule.commit(step, schedule.earliest(schedule.demand(step), result_track), result_track)
    return schedule.finished(order, placement.live)


def _track_orders(placement: Placement) -> Iterator[_TrackOrder]:
    steps, tracks = placement.steps, placement.tracks
    # The tracks of all steps in one array, a step after another.
    members = np.array([placement.track_of[signal] for step in steps for signal in step.signals])
    step_sizes = np.array([len(step.signals) for step in steps])
    step_starts = np.cumsum(step_sizes) - step_sizes
    steps_on_track = np.bincount(members, minlength=tracks)

    restarts = min(_MAX_RESTARTS, tracks // _TRACKS_PER_RESTART, _RESTART_EFFORT // len(steps))
    for restart in range(restarts + 1):
        stride = restart + 1  # a stride of one is the order as it stands, and the others shuffle it
        position_of = _ranks(np.arange(tracks) * stride % (tracks + 1))
        for _ in range(min(tracks, _MAX_ROUNDS)):
            west = np.minimum.reduceat(position_of[members], step_starts)
            east = np.maximum.reduceat(position_of[members], step_starts)
            yield _TrackOrder(_peak_load(west, east, tracks), position_of.tolist())
            doubled_middles = np.repeat(west + east, step_sizes)
            position_of = _ranks(np.bincount(members, weights=doubled_middles, minlength=tracks) / steps_on_track)


def _ranks(keys: Ints | Floats) -> Ints:
    return np.argsort(np.argsort(keys, kind="stable"))


def _peak_load(west: Ints, east: Ints, tracks: int) -> int:
    opening = np.bincount(west, minlength=tracks + 1)
    closing = np.bincount(east + 1, minlength=tracks + 1)
    return int(np.cumsum(opening - closing).max())


def _most_urgent_first(steps: list[Step], track_of: dict[int, int]) -> list[Step]:
    """Those with the longest chain of steps waiting for them first, then from west to east.

    A step is waited for by the readers of its result, and by the signals that take over its tracks.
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
    """For each signal, the one that takes over its track, if any does."""
    holder: dict[int, int] = {}
    successor = {}
    for signal in dict.fromkeys(signal for step in steps for signal in step.signals):
        track = track_of[signal]
        if track in holder:
            successor[holder[track]] = signal
        holder[track] = signal
    return successor
