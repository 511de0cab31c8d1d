"""Time whole games against MineSweeperProb, measure the win rate of `best`, and see how play scales.

Our times are those of `pipeline.play`, with dealing and the referee. SWEEPLAB_MINESWEEPERPROB must name a checkout of
github.com/b1f6c1c4/MineSweeperProb, whose library is compiled here with g++ and run as a separate program.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from harness import best_in_turns, main, report, run_command

from pipeline import load_results, play
from pipeline.core.proportions import Proportion

_DRIVER = """
#include <cstdlib>
#include "facade.hpp"
#include "random.h"
int main(int, char **arguments) {
    SeedEngine();
    auto config = parse(arguments[1]);
    cache(config);
    for (int games = std::atoi(arguments[2]); games; --games) run(config);
}
"""
_EXPERT = "experiment=blank", "generator=games", "task=play", "report=false", "cluster.workers=2"
_EXPERT += "generators.games.rows=16", "generators.games.cols=30", "generators.games.mines=99"
_BUILD = tempfile.TemporaryDirectory()


@cache
def _peer() -> Path:
    if not os.environ.get("SWEEPLAB_MINESWEEPERPROB"):
        sys.exit("set SWEEPLAB_MINESWEEPERPROB to a checkout of MineSweeperProb")
    library, program = Path(os.environ["SWEEPLAB_MINESWEEPERPROB"], "MineSweeperSolver"), Path(_BUILD.name, "peer")
    sources = [path for path in library.glob("*.cpp") if path.stem not in ("main", "Prover", "wasm")]
    program.with_suffix(".cpp").write_text(_DRIVER)
    options = "-std=c++2b", "-O3", "-march=native", "-DNDEBUG", f"-I{library}", "-o", program
    subprocess.run(["g++", *options, program.with_suffix(".cpp"), *sources], check=True)
    return program


def speed() -> None:
    """The best of five rounds in turns. `best` is timed against PSEQ, the peer's method without an endgame."""
    cases = [
        ("safest", {}, "FL@[1,1]-P-30-16-T99-SFAR", 1),
        ("certain", {"rule": "opening", "click": (3, 3)}, "FL@[4,4]-Pure-30-16-T99-SNR", 1),
        ("best", {}, "FL@[1,1]-PSEQ-30-16-T99-SFAR", 25),
    ]
    games = 3000
    for player, rules, method, target in cases:
        theirs = partial(subprocess.run, [_peer(), method, str(games)], check=True)
        ours, peer = best_in_turns([partial(play, 16, 30, 99, games=games, player=player, **rules), theirs], 5)
        detail = f"{ours / games * 1e3:.3f} ms against {peer / games * 1e3:.3f} ms"
        report(f"an expert game of {player}, over MineSweeperProb's", ours / peer, detail, at_most=target)


def strength() -> None:
    """The player was tuned on seed 1001 only."""
    with tempfile.TemporaryDirectory() as folder:
        run_command("run", *_EXPERT, "player=best", "samples=300", "seed=2", f"output={folder}")
        trials = load_results(folder).trials
    won = Proportion.of_successes(trials["wins"].sum(), trials["games"].sum())
    detail = f"{won.mean:.2%} of {won.size:,} games, 95% interval {won.interval[0]:.2%} to {won.interval[1]:.2%}"
    report("best on expert, lower bound in %", 100 * won.interval[0], detail, at_least=40.05)


def two_workers() -> None:
    """A million expert games of `safest`, as whole commands. The driver's memory is compared with that for a tenth.

    Two separate processes with half of the games each show how much the machine's second core can give at all.
    """
    play_command = partial(run_command, "play", "--rows", 16, "--cols", 30, "--mines", 99, "--games")
    alone, _ = play_command(10**6)
    with ThreadPoolExecutor(2) as threads:
        halves = max(seconds for seconds, _ in threads.map(play_command, [10**6 // 2] * 2))
    with tempfile.TemporaryDirectory() as folder:
        (_, small), (seconds, large) = (
            run_command("run", *_EXPERT, f"samples={samples}", f"output={folder}/{samples}") for samples in (100, 1000)
        )
    detail = f"{seconds:.0f} s against {alone:.0f} s; two separate processes give {alone / halves:.2f}"
    report("a million games on two workers, speed over one process", alone / seconds, detail, at_least=1.8)
    report("driver memory, over a tenth of the games", large / small, f"{large / 1e6:.0f} MB", at_most=1.1)


def large_boards() -> None:
    """`certain` at density 0.1 from an opening. A game can stop early, so times are divided by the share flagged."""
    counts, seconds = {100: 1000, 316: 100, 1000: 10}, {}
    works = [partial(play, n, n, n * n // 10, games=counts[n], player="certain", rule="opening") for n in counts]
    for side, work, elapsed in zip(counts, works, best_in_turns(works, 7), strict=True):
        seconds[side] = elapsed / counts[side] / work().flagged
    for small, large in ((100, 316), (316, 1000)):
        detail = f"{seconds[large] * 1e3:.1f} ms against {seconds[small] * 1e3:.1f} ms"
        report(
            f"a game on {large} x {large}, over {small} x {small}", seconds[large] / seconds[small], detail, at_most=13
        )


if __name__ == "__main__":
    main(speed, strength, two_workers, large_boards)
