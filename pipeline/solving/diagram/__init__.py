"""All the solutions of a narrow problem as one diagram, built and read with array operations.

In the order to read them:

    nodes       what a diagram is, and the passes over it that ignore the mine total
    building    from a problem to its diagram, with the help of
      boxes       variables that no row tells apart
      schedule    which tables to merge, and in what order
      leaves      the table of each row
    totals      which totals each node can have, and which of them lead to the target
    descent     one solution with the right total
    exact       counts and marginals in whole numbers
    floating    marginals in floating point, with a bound on the error
    solutions   a whole problem, with the variables that are in no row
"""
