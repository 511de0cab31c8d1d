"""Where the tiles of a hyperbolic board lie in the Poincaré disc, as complex numbers."""

import cmath
import math

import numpy as np

from pipeline.core.arrays import Complexes
from pipeline.model import tiling

_POINTS_PER_EDGE = 6


def _moved(z: Complexes | complex, origin: Complexes | complex) -> Complexes:
    """The isometry that takes `origin` to 0."""
    return (z - origin) / (1 - np.conj(origin) * z)


def outlines(board: tiling.HyperbolicBoard) -> tuple[Complexes, Complexes]:
    """Each tile's centre, and points along its curved outline."""
    p, q = board.p, board.q
    radius = math.sqrt(math.cos(math.pi / p + math.pi / q) / math.cos(math.pi / p - math.pi / q))
    corners = radius * np.exp(1j * (2 * np.pi * np.arange(p) / p + np.pi / 2))
    ends = _moved(np.roll(corners, -1), corners)[:, None]
    shares = np.arange(_POINTS_PER_EDGE) / _POINTS_PER_EDGE
    edges = _moved(np.tanh(np.arctanh(abs(ends)) * shares) * ends / abs(ends), -corners[:, None])
    # The central tile, with its first corner at 0 and its first edge along the real axis. Its centre comes last.
    model = _moved(np.append(edges, 0), corners[0]) * cmath.exp(-1j * cmath.phase(ends[0, 0]))

    place = {0: corners[0], 1: corners[1]}
    points = np.empty((board.cols, len(model)), complex)
    for tile, own in enumerate(tiling.corners(p, q, board.cols).tolist()):
        start = place[own[0]]
        points[tile] = _moved(model * cmath.exp(1j * cmath.phase(_moved(place[own[1]], start))), -start)
        for corner, point in zip(own, points[tile, ::_POINTS_PER_EDGE].tolist(), strict=False):
            place.setdefault(corner, point)
    return points[:, -1], points[:, :-1]
