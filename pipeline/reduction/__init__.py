"""The reduction from circuits to boards.

`reducer.reduce` is the entry point. It asks one of the `layouts` for a `plan` that says where each `tile` goes, and
then draws the board. Each built-in layout is a package: `paper`, `compact`, `kaye` and `routed`.
"""
