"""The one way to run work where it can be stopped: native solvers ignore Python's signals and timers."""
