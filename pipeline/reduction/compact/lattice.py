"""Where the sites lie on the board. A row of sites is a band, and a column of sites is a track.

A site holds one square tile. Down a track, neighbouring tiles overlap by a row, because they share a port. Along a
band, one column of cells lies between them. No tile on the first track has a west port, so that column is cut off.

>>> board_shape(bands=1, tracks=2), centre(band=0, track=1)
((5, 10), (2, 7))
"""

from pipeline.core.logic import Numbers

TO_PORT = 2  # cells from a tile's centre to each of its ports
_TILE_SIZE = 2 * TO_PORT + 1
_SHARED_ROWS = 1
_GAP_COLS = 1
_CUT_COLS = 1
_ROW_PITCH = _TILE_SIZE - _SHARED_ROWS
_COL_PITCH = _TILE_SIZE + _GAP_COLS


def board_shape(bands: int, tracks: int) -> tuple[int, int]:
    return _ROW_PITCH * bands + _SHARED_ROWS, _COL_PITCH * tracks - _GAP_COLS - _CUT_COLS


def corner(band: Numbers, track: Numbers) -> tuple[Numbers, Numbers]:
    """The row and column of a site's top left cell."""
    return _ROW_PITCH * band, _COL_PITCH * track - _CUT_COLS


def centre(band: int, track: int) -> tuple[int, int]:
    top, left = corner(band, track)
    return top + TO_PORT, left + TO_PORT
