"""Where the sites of a finished routing lie on the board: the box around those that are used, less its outer rim."""

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.grid import Routing
from pipeline.reduction.routed.tiles import PITCH

_CUT_RIM = 1  # the board's outermost line would hold no port
MIDDLE = PITCH // 2


class Outline:
    """`spare` has the top left corners of so many empty sites. Rows are added if the box has too few."""

    def __init__(self, routing: Routing, spare_sites: int) -> None:
        is_used, self._width = routing.is_used, routing.grid.width
        rows, cols = np.nonzero(is_used)
        self._first = np.array([rows.min(), cols.min()])
        is_used = is_used[rows.min() : rows.max() + 1, cols.min() : cols.max() + 1]
        lacking = max(0, spare_sites - int(np.count_nonzero(~is_used)))
        is_used = np.pad(is_used, ((0, -(-lacking // is_used.shape[1])), (0, 0)))
        self.sites = is_used.size
        self.rows, self.cols = (PITCH * side - _CUT_RIM for side in is_used.shape)
        self.spare: Ints = PITCH * np.argwhere(~is_used)[:spare_sites] - _CUT_RIM

    def corners(self, sites: Ints) -> Ints:
        """A row of [row, col] for each."""
        return PITCH * (np.column_stack(np.divmod(sites, self._width)) - self._first) - _CUT_RIM

    def cells(self, ports: Ints) -> Ints:
        sites, is_south = np.divmod(ports, 2)
        return self.corners(sites) + np.where(is_south[:, None], (PITCH, MIDDLE), (MIDDLE, PITCH))
