"""Run work in a child process that can be measured and killed, since native solvers ignore Python's signals."""
