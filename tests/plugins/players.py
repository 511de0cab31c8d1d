"""Players as a user would write them."""

import numpy as np

from pipeline import Board, LimitError, Move, infer


def by_inference(board):
    found = infer(board)
    return [Move(*cell, certain=True) for cell in found.safe] + [Move(*cell, True, True) for cell in found.mines]


def first_covered(board):
    return [Move(*np.argwhere(board.cells == Board.COVERED)[0])]


def reckless(board):
    """Calls any cell certainly safe if its chance of a mine is small."""
    chances = np.nan_to_num(infer(board, probabilities=True).probabilities, nan=1)
    return [Move(*divmod(chances.argmin(), board.cols), certain=chances.min() < 0.2)]


def gives_up(board):
    if board.num_revealed < 3:
        raise LimitError("too few clues")
    return by_inference(board)
