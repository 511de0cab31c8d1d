"""The data types that the other packages share, and the encodings between them.

`board`, `tiling` and `circuit` hold plain data, and are the only modules here that `verification` may import. `game`
has the rules of the game, and `logic` has literals and truth tables. `network`, `sequential` and `goals` transform
circuits. `constraints` and `cnf` encode a board for a solver.
"""

from collections.abc import Callable

# Draws a board as a PNG for a notebook. `pipeline/__init__.py` sets it, since the model may not import `pictures`.
draw_thumbnail: Callable[..., bytes]
