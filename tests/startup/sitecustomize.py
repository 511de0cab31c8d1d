"""Every interpreter that a test starts reads this first, since its folder is on the PYTHONPATH.

Most of them import some large libraries, do a moment's work and exit. At Python's usual pace of collection, a sixth
of that time goes on searching the libraries for cycles.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
