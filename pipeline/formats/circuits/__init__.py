"""The circuit formats. `files` calls the reader or writer of a file's format."""
