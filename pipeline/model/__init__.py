"""Circuits, boards, constraints and the placement checker."""
