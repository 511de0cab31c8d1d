"""Tasks that combine several packages. The commands and the Python API share them, so they parse no arguments."""
