"""Compile the Numba kernels before the tests start, two at a time."""

from concurrent.futures import ProcessPoolExecutor

from pipeline import Board, play
from pipeline.reduction.routed.builder import warm_up as router
from pipeline.solving.infer import infer_position


def best_player():
    play(1, 1, 0, player="best")


def other_players():
    play(position=Board([[Board.COVERED]], 0))


def probabilities():
    infer_position(Board([[0]]), probabilities=True)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        for future in [pool.submit(step) for step in (best_player, other_players, router, probabilities)]:
            future.result()
