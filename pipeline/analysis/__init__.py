"""Checks, tables and figures from stored results. Nothing here starts a solver."""
