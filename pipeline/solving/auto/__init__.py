"""The default way to a solution, which picks its methods from the problem.

In the order to read them:

    preparing   how much presolve
    choosing    a diagram where the problem is narrow, and what to do where it is not
    bands       a wide problem cut into narrow ones
    portfolio   the solvers, each for as long as it is the best bet
    solvers     their late imports
"""
