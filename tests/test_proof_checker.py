"""The installed checker accepts no false proof, and agrees with a naive one on mutated and random proofs."""

import os
import resource
import signal
from collections import Counter
from random import Random

import cdclkit_native
import dratify
import numpy as np
import oracles
import proof_oracle
import psutil
import pytest
from pysat.solvers import Solver

from pipeline import Board, LimitError, VerificationError, check, solve
from pipeline.generators import grids
from pipeline.verification.proofs import Claim, ClaimClauses, check_with_dratify
from pipeline.verification.self_test import run_self_test

PROOFS_PER_CLAIM = 25


@pytest.fixture
def with_rat(monkeypatch):
    """Run dratify with its default settings, which allow RAT lemmas."""
    check_proof = dratify.check_proof
    monkeypatch.setattr(dratify, "check_proof", lambda cnf, proof, **_: check_proof(cnf, proof, engine="native"))


def claims(random, count):
    """Yield the clauses of random claims about small boards, each with whether brute force finds the claim true."""
    for _ in range(count):
        make = random.choice([grids.scattered, grids.perturbed])
        board = make(random.randrange(10**6), rows=3, cols=random.choice([4, 5]), revealed=0.4).subject
        covered = oracles.covered_cells(board)
        if not covered:
            continue
        board = board.with_mines(random.choice([None, None, board.mines, board.mines + 1]))
        counted = None if board.mines is None else np.arange(1, len(covered) + 1)
        placements = oracles.brute_solutions(board)
        if random.random() < 0.5:
            claim, is_true = Claim(counted=counted), not placements
        else:
            place, is_mine = random.randrange(len(covered)), random.random() < 0.5
            claim = Claim(np.array([place + 1 if is_mine else -place - 1]), counted)
            is_true = all((covered[place] in mines) == is_mine for mines in placements)
        yield ClaimClauses.of(board, claim), is_true


def line(literals, start=""):
    return start + " ".join(map(str, [*literals, 0]))


def random_steps(random, clauses, variables):
    """Return a lemma, a deletion, or the deletion of every clause with some literal and then a lemma that denies it."""
    chosen = random.sample(range(1, variables + 3), random.randint(1, 3))  # two of them are new
    first, *others = [random.choice([variable, -variable]) for variable in chosen]
    return random.choice(
        [
            [line([first, *others])],
            [line(random.choice(clauses or [[first]]), "d ")],
            [*(line(clause, "d ") for clause in clauses if first in clause), line([-first])],
        ]
    )


def mutate(random, steps, clauses, variables):
    steps = list(steps)
    for _ in range(random.randint(0, 3)):
        place, kind = random.randint(0, len(steps)), random.choice(["insert", "insert", "drop", "flip", "move"])
        if kind == "insert" or place == len(steps):
            steps[place:place] = random_steps(random, clauses, variables)
        elif kind == "drop":
            del steps[place]
        elif kind == "move":
            steps.insert(random.randrange(len(steps)), steps.pop(place))
        else:
            literals = list(map(int, steps[place].removeprefix("d ").split()[:-1]))
            steps[place] = line([-literals[0], *literals[1:]] if literals else [])
    return steps


def mutated_proofs(count):
    """Yield mutations of a real proof if the claim is true, and otherwise of the proof of a stronger formula."""
    random = Random(26)
    for formula, is_true in claims(random, count):
        clauses = [clause for block in formula.blocks for clause in block.tolist()]
        stronger = list(clauses)
        while True:
            with Solver(name="glucose4", bootstrap_with=stronger, with_proof=True) as solver:
                if not solver.solve():
                    steps = [step for step in solver.get_proof() if step.strip() != "0"]
                    break
                stronger.append([-random.choice(solver.get_model() or [1])])
        assert is_true == (stronger == clauses)
        for _ in range(PROOFS_PER_CLAIM):
            start = random.choice([steps, steps, []])
            yield formula, clauses, is_true, [*mutate(random, start, clauses, formula.variables), "0"]


def is_accepted(formula, steps):
    try:
        check_with_dratify(formula.variables, formula.blocks, "\n".join(steps))
    except VerificationError:
        return False
    return True


def test_no_mutated_or_random_proof_of_a_false_claim_passes_either_checker():
    """dratify keeps a forced literal when its reason is deleted, so it lies between two readings of the deletions."""
    seen = Counter()
    for formula, clauses, is_true, steps in mutated_proofs(120):
        sets, lemmas = list(map(frozenset, clauses)), [step for step in steps if not step.startswith("d")]
        strictly, without_deletions = (proof_oracle.refutes(sets, "\n".join(some)) for some in (steps, lemmas))
        installed = is_accepted(formula, steps)
        assert strictly <= installed <= without_deletions <= is_true, (clauses, steps)
        seen[is_true, installed, steps != lemmas] += 1
    assert seen.total() > 2800 and len(seen) == 6 and min(seen.values()) > 20, seen


def test_mutated_proofs_and_the_self_test_expose_the_unsound_rat_rule(with_rat):
    assert any(is_accepted(formula, steps) for formula, _, is_true, steps in mutated_proofs(20) if not is_true)
    assert [fault for name, fault in run_self_test().items() if "RAT" in name] == ["it gave accepted, not rejected"] * 3


@pytest.mark.parametrize(
    ("board", "cnf"),
    [
        ("4x1\n0H1H\n", "p cnf 2 3\n-1 0\n-1 -2 0\n1 2 0\n"),
        ("3x1\nH1H\n", "c certain 1\np cnf 2 3\n-1 -2 0\n1 2 0\n-1 0\n"),
    ],
)
def test_check_rejects_a_proof_that_denies_a_forced_literal_after_deleting_its_reason(sweeplab, board, cnf):
    for name, text in {"board.mine": board, "board.cnf": cnf, "proof.drat": "d 1 2 0\n-2 0\n0\n"}.items():
        (sweeplab.folder / name).write_text(text)
    done = sweeplab.in_process("check", "board.mine", ".", status=1)
    assert not done.out and "step 2: clause is not RUP" in done.err


@pytest.fixture
def long_proof(tmp_path):
    """A valid proof for a board so small that only the proof's length makes `check` use a subprocess."""
    board = Board([[Board.COVERED, 1], [Board.COVERED, 2]])
    solve(board, proof=tmp_path)
    (tmp_path / "proof.drat").write_text("1 2 0\n" * 200_000 + "0\n")
    assert check(board, tmp_path).answer == "inconsistent"
    return board, tmp_path


def test_a_checker_that_runs_out_of_memory_has_not_rejected_the_proof(long_proof, monkeypatch):
    native = cdclkit_native.check_proof

    def with_little_memory(_, clauses, *rest):
        resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 10**8] * 2)
        variables = 2 * 10**8  # for each of which it allocates a watch list
        return native(variables, [*clauses, [0, 2 * variables - 2]], *rest)

    monkeypatch.setattr(cdclkit_native, "check_proof", with_little_memory)
    monkeypatch.setenv("RUST_BACKTRACE", "1")  # which buries the cause under many lines
    with pytest.raises(LimitError, match="neither accepted nor rejected: out of memory"):
        check(*long_proof)


def test_a_checker_that_is_killed_has_not_rejected_the_proof(long_proof, monkeypatch):
    monkeypatch.setattr(cdclkit_native, "check_proof", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(LimitError, match="neither accepted nor rejected"):
        check(*long_proof, timeout=60)
