"""A scene as a page: with its circuit if there is one, and with a word on whatever the reader might miss."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from pipeline.formats.circuit_file import CircuitFile
from pipeline.model.board import COVERED, Board, neighbour_counts
from pipeline.pictures import page
from pipeline.pictures.page import Extras, Notice
from pipeline.pictures.scene import Overlay, Scene
from pipeline.reduction.plan import FloorPlan
from pipeline.workflows.following import Controls, page_circuit
from pipeline.workflows.offering import Offer, Prospect, has_own_total, offer_for

Shown = Literal["solution", "infer", "probabilities"]


class Answered(NamedTuple):
    """What is drawn on top of a board. If something is `shown` and there is no `overlay`, the board is inconsistent."""

    shown: Shown | None = None
    overlay: Overlay | None = None
    error_bound: float | None = None

    @property
    def is_inconsistent(self) -> bool:
        return self.shown is not None and self.overlay is None


class NoCircuit(NamedTuple):
    """Why a board comes without its circuit, and what would bring it. `is_fault` if it is known to have had one."""

    reason: str
    remedy: str
    is_fault: bool = False


class Planned(NamedTuple):
    way: CircuitFile
    plan: FloorPlan


def page_of(scene: Scene, title: str, answered: Answered, source: Planned | NoCircuit) -> bytes:
    circuit, is_inconsistent = None, answered.is_inconsistent
    if isinstance(source, Planned):
        controls = _controls(scene.board, source, answered)
        circuit = page_circuit(source.way, source.plan, scene.window, controls)
        is_inconsistent |= controls is not None and controls.offer.prospect == Prospect.NONE and not source.way.free
    notices = list(_notices(scene.board, source, is_inconsistent))
    shown = None if answered.overlay is None else answered.shown
    return page.draw(scene, Extras(title, shown, answered.error_bound, notices, circuit))


def _controls(board: Board, source: Planned, answered: Answered) -> Controls | None:
    """None if moving the mines would spoil what was asked for, as it would a solution for another total."""
    (way, plan), solution = source, answered.overlay
    is_own = has_own_total(board, way)
    if answered.shown not in (None, "solution") or (solution is not None and not is_own):
        return None
    all_false = [False] * len(plan.inputs)
    if answered.is_inconsistent and is_own and not way.free:
        return Controls(all_false, Offer(Prospect.NONE))
    known = None if solution is None else [bool(solution[row, col] == when) for row, col, when in plan.inputs]
    return Controls(known or all_false, offer_for(board, way, plan, known))


def _notices(board: Board, source: Planned | NoCircuit, is_inconsistent: bool) -> Iterator[Notice]:
    if is_inconsistent:
        yield Notice("This board is inconsistent: no placement of mines fits it.")
    if isinstance(source, Planned):
        if not has_own_total(board, source.way):
            yield Notice(f"The total of {board.mines:,} mines is not the one that the board was made with.")
    elif source.is_fault:
        yield Notice(f"This page lacks its circuit: {source.reason}. To follow it, {source.remedy}.")
    elif _could_be_reduced(board):
        yield Notice(f"This page has no circuit: {source.reason}. If the board was made from one, {source.remedy}.")
    else:
        yield Notice("No circuit comes with this board.", is_warning=False)


def _could_be_reduced(board: Board) -> bool:
    """A file does not say where its board came from. But a tile, unlike most games, has a clue at each covered cell."""
    if board.cells.size > page.MAX_CELLS:
        return True
    is_covered = board.cells == COVERED
    return bool(is_covered.any() and np.all(neighbour_counts(board.cells >= 0)[is_covered]))
