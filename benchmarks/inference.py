"""The reduction to inference: its soundness on many circuits and on SATLIB's formulas, and its size.

The oracle is that of the tests: MiniSat on the plain clauses of the clues, and the circuit's truth table.
"""

import os
import sys
import tempfile
from pathlib import Path
from random import Random

from harness import main, report

from pipeline import check, infer, read_circuit, reduce
from pipeline.formats.certificate import write_certificate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import oracles

CIRCUITS = 2000


def soundness() -> None:
    random, satisfiable, wrong = Random(100), 0, 0
    for circuit in (oracles.random_inference_case(random) for _ in range(CIRCUITS)):
        reduction, is_satisfiable = reduce(circuit, inference=True), bool(oracles.models(circuit))
        is_right = infer(reduction.board).inferable != is_satisfiable
        wrong += not (is_right and oracles.is_sound_for_inference(reduction, is_satisfiable))
        satisfiable += is_satisfiable
    report("wrong boards", wrong, f"of {CIRCUITS:,} circuits, {satisfiable:,} of them satisfiable", at_most=0)


def satlib() -> None:
    for path in sorted(Path(os.environ["SWEEPLAB_CORPUS"], "circuits/satlib").glob("u*f[25]0-*.cnf")):
        formula, is_satisfiable = read_circuit(path), path.name.startswith("uf")
        reduction = reduce(formula, inference=True)
        board = reduction.board
        with tempfile.TemporaryDirectory() as folder:
            proof, certificate = Path(folder, "proof"), Path(folder, "certificate.json")
            found = infer(board, certificate=True, proof=proof)
            write_certificate(board, found.safe, found.mines, found.certificate, str(certificate))
            proved, megabytes = check(board, proof, certificate=certificate), certificate.stat().st_size / 1e6
        safe = proved.safe.tolist()
        is_right = not (safe or len(proved.mines)) if is_satisfiable else list(reduction.output_cell) in safe
        ratio = board.cells.size / reduce(formula).board.cells.size
        report(f"{path.stem}, wrong answers", not is_right, "by a checked proof and certificate", at_most=0)
        report(f"{path.stem}, cells against the plain board", ratio, f"{board.cells.size:,} cells", at_most=2)
        report(f"{path.stem}, certificate in MB", megabytes, f"{len(found.certificate)} placements")


if __name__ == "__main__":
    main(soundness, satlib)
