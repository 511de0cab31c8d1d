"""A SAT search for the smallest tile that has given ports."""
