"""Stored results: the rows, the folder that holds them, its writer and reader, and the provenance of each row."""
