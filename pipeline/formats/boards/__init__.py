"""The board formats. `files` detects the format of a file and calls its reader or writer."""
