"""Kaye's gadgets, on a floor plan of our own."""
