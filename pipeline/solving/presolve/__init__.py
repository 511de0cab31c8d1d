"""Presolve shrinks a board's constraints without changing their number of solutions.

It reads only the constraints, so it also works on a board that is turned, mirrored or made by another compiler.

The modules, in the order to read them:

    engine     the entry point `presolve`, and the loop that applies the rules
    rows       the form of the constraints during presolve, and what a single row implies
    rules      merging equal literals, unit propagation, and sums of overlapping equations
    clusters   replacing small clusters of rows by what they imply, and keeping track of the mine total
    patterns   which clusters are copies of one pattern, and what a pattern implies
    trail      the result: a record of the steps, which maps solutions and single cells back to the board
"""
