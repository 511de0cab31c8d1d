"""Checks, reports, comparisons and trends, all computed from stored results. Nothing here starts a solver."""
