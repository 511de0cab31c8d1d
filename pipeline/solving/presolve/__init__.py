"""Rules that shrink a board's constraints and keep its number of solutions.

In the order to read them:

    presolved     the way in, and the way back from a solution to the board
    engine        applies the rules until none has anything left to do
    rows          the form of the constraints, and what one row says alone
    settling      follows that from row to row
    propagation   long chains of forced cells
    overlaps      rows that share two variables: their sums, differences and clusters
    gates         a second kind of cluster: the clauses of one variable
    clusters      replaces clusters by something smaller, with the help of
      shapes        which clusters are copies of one pattern
      symmetry      the same, when they are turned or mirrored
      patterns      what a pattern implies
      affine        what its removed variables weigh
    total         the mine total, carried through every step
    observer      whoever follows the steps as they are taken
    trail         the record of the steps
    definitions   a literal for every cell, for questions about single cells
    regularity    a guess at whether all the rules will pay, or only the first
"""
