"""The short way for game positions, where a full presolve would cost more than the counting itself.

`dense` (with `forcing`) or `sparse` reads a board into a `Frontier`, `order` lines up each component's boxes, `sweep`
counts along that line, and `total` joins the components under the mine total. `position` answers the questions.
"""
