"""Answers questions about a board from its constraints alone."""
