"""Colours and markers. A setup has one look in every figure, and nothing else is drawn in the setups' colours."""

from collections.abc import Iterable, Iterator
from typing import Any

Look = dict[str, Any]

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
_SETUP_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_SETUP_MARKERS = "osDvPp*"
_OTHER_COLOURS = ("#332288", "#882255", "#999933", "#44AA99", "#661100", "#888888")
_OTHER_MARKERS = "<>hHd8"
MAX_LINES = len(_OTHER_COLOURS)

BASELINE: Look = {"color": "black", "marker": "x", "markersize": 4, "linestyle": ":"}
PLAIN: Look = {"color": "0.25", "marker": ".", "markersize": 4}
MARKED: Look = {"color": "#B0001E", "marker": "+", "markersize": 5}


class SetupLooks:
    def __init__(self, setups: Iterable[str]) -> None:
        self._numbers = {setup: number for number, setup in enumerate(setups)}

    def __getitem__(self, setup: str) -> Look:
        lap, colour = divmod(self._numbers[setup], len(_SETUP_COLOURS))
        marker = _SETUP_MARKERS[(colour + lap) % len(_SETUP_MARKERS)]
        return {"color": _SETUP_COLOURS[colour], "marker": marker, "markersize": 4, "linestyle": ("-", "--")[lap % 2]}

    def panels_of(self, setups: Iterable[str]) -> list[list[str]]:
        """The setups in as few groups as leave no two of one colour together."""
        groups: list[dict[str, str]] = []
        for setup in sorted(setups, key=self._numbers.__getitem__):
            colour = self[setup]["color"]
            if all(colour in group for group in groups):
                groups.append({})
            next(group for group in groups if colour not in group)[colour] = setup
        return [list(group.values()) for group in groups]


def other(number: int) -> Look:
    """For one of up to `MAX_LINES` lines that are not setups."""
    return {"color": _OTHER_COLOURS[number % MAX_LINES], "marker": _OTHER_MARKERS[number % MAX_LINES], "markersize": 4}


def in_panels(lines: list[Any]) -> Iterator[list[Any]]:
    return (lines[start : start + MAX_LINES] for start in range(0, len(lines), MAX_LINES))
