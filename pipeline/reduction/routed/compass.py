"""The four sides of a site, as numbers. Those that run down are odd, and opposite ones differ by 2."""

EAST, SOUTH, WEST, NORTH = range(4)
