"""Circuit and board files."""
