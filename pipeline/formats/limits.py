"""What the readers refuse to take, however the file came to claim it."""

MAX_BOARD_BYTES = 2**31
MAX_CIRCUIT_BYTES = 2**28
MAX_LUT_INPUTS = 16
MAX_JSON_DEPTH = 600
MAX_LAYOUT_CELLS = 4_000_000
