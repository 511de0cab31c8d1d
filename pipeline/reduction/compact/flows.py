"""What each step lays along its band.

The OR starts at a tap on the outermost operand, takes in each further one at a gate, and flows towards the result's
track, where it turns south. If there are operands on both sides of that track, two flows meet there. An asserted step
flows east, and ends at its last operand.

Invariant: between two junctions, a band carries the OR of the operands that the flow has passed. Each such partial OR
is added to the network, so that it has a literal.

Signal 3 is x1 OR x2, and its track lies west of theirs:

>>> from pipeline.core.logic import literal_of
>>> from pipeline.reduction.steps import Step
>>> network, operands = Network(num_inputs=2), (literal_of(1), literal_of(2))
>>> step = Step(operands, variable_of(network.add("or", operands)))
>>> flows = Flows(network, Placement([step], band_of=[0], track_of={3: 0, 1: 1, 2: 2}, bands=1, tracks=3, live=3))
>>> [(junction.track, junction.tile.name, junction.westward) for junction in flows.junctions]
[(2, 'tap', True), (1, 'gate', True), (0, 'turn', True)]
"""

from dataclasses import dataclass

from pipeline.core.logic import FALSE, negated_if, variable_of
from pipeline.model.network import Network
from pipeline.reduction.compact import tiles
from pipeline.reduction.compact.schedule import Placement
from pipeline.reduction.tile import Tile


@dataclass(slots=True)
class Junction:
    """A site where a step reads an operand or starts its result."""

    band: int
    track: int
    tile: Tile  # a tap, gate, turn or meet; whether it must negate depends on the track, and is settled later
    westward: bool
    p: int  # the literal that arrives along the band; at a meet, from the west
    q: int  # the operand; at a meet, the literal that arrives from the east
    asserted: bool = False  # the last of an asserted step


@dataclass(slots=True)
class Stretch:
    """The sites between two junctions, which only pass the OR on."""

    band: int
    west: int  # its first track
    length: int
    p: int  # the literal that its tiles carry eastward


class Flows:
    """The junctions and stretches of all steps. Adds the partial ORs to `network`."""

    def __init__(self, network: Network, placement: Placement) -> None:
        self._network = network
        self.junctions: list[Junction] = []
        self.stretches: list[Stretch] = []
        track_of = placement.track_of
        for step, band in zip(placement.steps, placement.band_of, strict=True):
            operand_on = {track_of[variable_of(literal)]: literal for literal in step.operands}
            if step.result is None:
                self._flow(band, operand_on, sorted(operand_on), westward=False)
                self.junctions[-1].asserted = True
            elif step.operands:
                self._flow_to_result(band, operand_on, track_of[step.result])

    def _flow_to_result(self, band: int, operand_on: dict[int, int], end: int) -> None:
        west = sorted(track for track in operand_on if track < end)
        east = sorted((track for track in operand_on if track > end), reverse=True)
        if west and east:
            from_west = self._flow(band, operand_on, [*west, end], westward=False)
            from_east = self._flow(band, operand_on, [*east, end], westward=True)
            self.junctions.append(Junction(band, end, tiles.MEET, westward=False, p=from_west, q=from_east))
        else:
            westward = bool(east)
            arriving = self._flow(band, operand_on, [*(west or east), end], westward)
            self.junctions.append(Junction(band, end, tiles.TURN, westward, p=arriving, q=FALSE))

    def _flow(self, band: int, operand_on: dict[int, int], route: list[int], westward: bool) -> int:
        """Lays one flow over the tracks of `route`, and returns the OR of the operands on them."""
        previous, *onward = route
        carried = operand_on[previous]
        self.junctions.append(Junction(band, previous, tiles.TAP, westward, p=FALSE, q=carried))
        for track in onward:
            # Wires and crossings are never mirrored: one that carries a literal east carries its negation west.
            eastward = negated_if(carried, westward)
            between = abs(track - previous) - 1
            self.stretches.append(Stretch(band, min(previous, track) + 1, between, eastward))
            if track in operand_on:
                self.junctions.append(Junction(band, track, tiles.GATE, westward, p=carried, q=operand_on[track]))
                carried = self._network.add("or", (carried, operand_on[track]))
            previous = track
        return carried
