"""`--proof` and `sweeplab check`: what they accept, what they reject, and what they say."""

import json
import shlex
import sys
import time

import pytest
from conftest import ROOT
from test_cli import as_json

from pipeline import InputError, LimitError, VerificationError, check, infer, read_board, reduce, solve, write_board
from pipeline.generators import circuits, grids
from pipeline.solving.proofs import writer

GAME = "7x2x3\nH1H2HHH\nHH1HFH1\n"

# An external checker, as a program of its own.
CHECKER = """
import pathlib, sys, dratify
cnf, proof = (pathlib.Path(name).read_text() for name in sys.argv[1:3])
result = dratify.check_proof(dratify.parse_dimacs(cnf, strict=True), proof, engine="python")
print("c options", *sys.argv[3:])
print(result.report())
"""


@pytest.fixture
def miter(sweeplab):
    """An inconsistent board that propagation alone does not refute, with its proof."""
    sweeplab.in_process("reduce", "(a ^ b) ^ c", "--against", "a ^ (b ^ c)", "--layout", "compact", "-o", "m.mine")
    sweeplab.in_process("solve", "m.mine", "--proof", "proof")
    return sweeplab.folder / "proof"


@pytest.fixture
def game(sweeplab):
    (sweeplab.folder / "game.mine").write_text(GAME)
    return read_board(sweeplab.folder / "game.mine")


def program(sweeplab, code, name="my checker"):
    path = sweeplab.folder / name
    path.write_text(f"#!{sys.executable}\n{code}")
    path.chmod(0o755)
    return path


def rejection(sweeplab, *arguments, status=1):
    done = sweeplab.in_process("check", *arguments, status=status)
    assert not done.out
    return done.err


def test_the_command_that_solve_suggests_checks_its_proof(sweeplab, game):
    (sweeplab.folder / "game.mine").rename(sweeplab.folder / "a; b.mine")
    out = sweeplab.in_process("solve", "a; b.mine", "--mines", 1, "--proof", "new/my proof").out
    assert out.startswith("inconsistent\nproof: ") and "from the clues and the mine total" in out
    _, *command = shlex.split(out.partition("To check it: ")[2])
    assert sweeplab.in_process(*command).out.startswith("verified: the board is inconsistent (dratify accepts")
    assert sorted(path.name for path in (sweeplab.folder / "new/my proof").iterdir()) == ["board.cnf", "proof.drat"]
    assert "for another board" in rejection(sweeplab, "a; b.mine", "new/my proof")
    assert "this board has none" in rejection(sweeplab, "a; b.mine", "new/my proof", "--ignore-total")


def test_json_has_the_proofs_size_and_a_consistent_board_gets_none(sweeplab, miter, game):
    answer = as_json(sweeplab, "solve", "m.mine", "--proof", "again", "--backend", "highs")
    assert answer["verified"] and not answer["proof"]["uses_total"]
    assert answer["proof"]["proof_bytes"] == (miter / "proof.drat").stat().st_size
    shown = as_json(sweeplab, "check", "m.mine", "again", "--mines", 0)  # the clues are inconsistent under any total
    assert (shown["verified"], shown["answer"], shown["uses_total"]) == (True, "inconsistent", False)
    assert as_json(sweeplab, "solve", "game.mine", "--proof", "none")["proof"] is None
    assert not (sweeplab.folder / "none").exists()


DAMAGE = {
    "empty": (lambda lines: [], "cut short"),
    "cut short": (lambda lines: lines[:-1], "cut short"),
    "only its end": (lambda lines: lines[-1:], "rejects it: step 1"),
    "a false lemma": (lambda lines: [*lines[:2], "1 0", "-1 0", *lines[2:]], "rejects it: step"),
    "a word": (lambda lines: [*lines[:2], "one 0", *lines[2:]], "line 3: bad token 'one'"),
    "a huge variable": (lambda lines: [f"{10**20} 0", *lines], "cannot read it"),
    "binary": (lambda lines: ["a\x02\0", *lines], "not text"),
}


def test_a_damaged_proof_is_rejected(sweeplab, miter):
    lines = (miter / "proof.drat").read_text().splitlines()
    for damage, words in DAMAGE.values():
        (miter / "proof.drat").write_text("".join(f"{line}\n" for line in damage(lines)))
        message = sweeplab.in_process("check", "m.mine", "proof", status=1).err
        assert "proof.drat was not accepted" in message and words in message


def test_the_clauses_come_from_the_board_and_not_from_the_folder(sweeplab, miter, game):
    assert "for another board" in rejection(sweeplab, "game.mine", "proof")
    cnf = (miter / "board.cnf").read_text()
    (miter / "board.cnf").write_bytes(b"\xef\xbb\xbf" + cnf.replace("\n", "\r\n").encode())
    sweeplab.in_process("check", "m.mine", "proof")
    for text, words in [
        ("p cnf 1 2\n1 0\n-1 0\n", "line 1 is 'p cnf 1 2'"),
        (cnf + "0\n", "clauses, but the board gives"),
        (cnf[: cnf.rindex("\n", 0, -1)], "clauses, but the board gives"),
        ("", "no line 'p cnf"),
        ("c counted 1 1\n" + cnf, "does not count each"),
        ("c certain 99999\n" + cnf, "not covered on this board"),
        ("c certain 1 -1\n" + cnf, "cell twice"),
        ("c certain x\n" + cnf, "something other than variables"),
    ]:
        (miter / "board.cnf").write_text(text)
        assert words in sweeplab.in_process("check", "m.mine", "proof", status=1).err


def test_a_proof_is_rejected_for_a_board_that_differs_in_one_clue_even_beside_that_boards_clauses(tmp_path):
    seed = next(seed for seed in range(99) if solve(grids.perturbed(seed, total=False).subject).placement is None)
    solve(grids.perturbed(seed, total=False).subject, proof=tmp_path)
    sound = grids.scattered(seed, total=False).subject
    with pytest.raises(VerificationError, match="for another board"):
        check(sound, tmp_path)
    formula = writer.ClaimClauses.of(sound, writer.Claim())
    (tmp_path / "board.cnf").write_bytes(b"".join(formula.text()))
    with pytest.raises(VerificationError, match="dratify rejects it"):
        check(sound, tmp_path)


def test_another_checker_gets_fresh_clauses_and_decides_the_verdict(sweeplab, miter):
    checker = program(sweeplab, CHECKER)
    assert "my checker accepts the proof" in sweeplab.in_process("check", "m.mine", "proof", "--checker", checker).out
    (miter / "proof.drat").write_text("0\n")
    assert "does not accept it" in rejection(sweeplab, "m.mine", "proof", "--checker", checker)
    echo = program(sweeplab, "import sys; print(sys.argv[3:], 'proof' in sys.argv[1])", "echo")
    assert "['-f', '$HOME;'] False" in rejection(sweeplab, "m.mine", "proof", "--checker", f"{echo} -f '$HOME;'")


@pytest.mark.parametrize(
    ("output", "status", "ours"),
    [
        ("\rs VERIFIED", 0, 0),
        ("s VERIFIED UNSAT", 0, 0),
        ("c trivial UNSAT\ns VERIFIED", 1, 0),
        ("s VERIFIED", 1, 1),
        ("", 0, 1),
        ("s NOT VERIFIED", 0, 1),
        ("s VERIFIED DERIVATION", 0, 1),
        ("s VERIFIED\ns NOT VERIFIED", 0, 1),
        ("c timeout is 40000 s\ns NOT VERIFIED", 1, 1),
        ("s TIMEOUT", 0, 3),
        ("c MEMOUT: reallocation of proof list failed", 0, 3),
        ("CakeML heap space exhausted.", 1, 3),
        ("", 137, 3),
    ],
)
def test_only_a_checkers_plain_acceptance_counts_and_giving_up_is_no_rejection(sweeplab, game, output, status, ours):
    solve(game.with_mines(1), proof=sweeplab.folder / "proof")
    checker = sweeplab.folder / "checker"
    checker.write_text(f"#!/bin/sh\necho {shlex.quote(output)}\nexit {status}\n")
    checker.chmod(0o755)
    sweeplab.in_process("check", "game.mine", "proof", "--mines", 1, "--checker", checker, status=ours)


def test_bad_input_gets_a_message_and_replaces_nothing(sweeplab, miter):
    (sweeplab.folder / "board.cnf").write_text(GAME)
    for command, words in [
        ("check m.mine nowhere", "cannot read nowhere/board.cnf"),
        ("check m.mine proof --checker nothing-of-the-kind", "no such program"),
        ("check m.mine proof --checker '", "cannot parse the checker"),
        ("solve m.mine --proof m.mine/proof", "m.mine is not a folder"),
        ("infer m.mine --proof -", "needs the name of a folder"),
        ("solve board.cnf --format mine --mines 1 --proof .", "it is also the input"),
    ]:
        assert words in sweeplab.in_process(*command.split(), status=2).err
    assert (sweeplab.folder / "board.cnf").read_text() == GAME


def test_an_answer_with_no_proof_in_time_is_shown_as_unproved(sweeplab, miter, game, monkeypatch):
    def hang(*_, **__):
        time.sleep(600)

    before = (miter / "proof.drat").read_bytes()
    monkeypatch.setattr(writer._Proof, "refute", hang)
    monkeypatch.setattr(writer._Proof, "derive", hang)
    late = "--proof", "proof", "--timeout", 1.5
    out = sweeplab.in_process("solve", "game.mine", "--mines", 1, *late, status=3).out
    assert out == "inconsistent\nunproved: the time limit was reached\n"
    answer = json.loads(sweeplab.in_process("infer", "game.mine", *late, "--json", status=3).out)
    assert answer["safe"] and answer["proof"] is None and answer["unproved"] == "the time limit was reached"
    with pytest.raises(LimitError, match="inconsistent, but no proof could be written: the time limit was reached"):
        solve(game.with_mines(1), proof=miter, timeout=1)
    assert len(list(miter.iterdir())) == 2 and (miter / "proof.drat").read_bytes() == before


def test_a_total_that_is_too_large_to_count_is_unproved(sweeplab):
    board = reduce(circuits.pigeonhole(0, holes=4, spare_pigeon=False).subject).board
    write_board(board.with_mines(board.mines + 1), sweeplab.folder / "b.swb")
    out = sweeplab.in_process("solve", "b.swb", "--proof", "proof", status=3).out
    assert out.startswith("inconsistent\nunproved: the proof needs the mine total, and counting")


def test_both_halves_of_an_inference_are_checked(sweeplab, game):
    answer = as_json(sweeplab, "infer", "game.mine", "--proof", "proof", "--certificate", "proof/c.json")
    half = as_json(sweeplab, "check", "game.mine", "proof")
    whole = as_json(sweeplab, "check", "game.mine", "proof", "--certificate", "proof/c.json")
    assert (half["answer"], whole["answer"]) == (None, "consistent")
    assert half["safe"] == whole["safe"] == answer["safe"] != [] and whole["mines"] == answer["mines"]
    assert "not checked: that a placement exists" in sweeplab.in_process("check", "game.mine", "proof").out

    sound = json.loads((sweeplab.folder / "proof/c.json").read_text())
    for change, status, words in [
        ({"placements": sound["placements"][:1]}, 1, "is not proved certain"),
        ({"placements": []}, 1, "the certificate has no placement"),
        ({"placements": [*sound["placements"], []]}, 1, f"in placement {len(sound['placements']) + 1}, cell"),
        ({"safe": sound["safe"][1:]}, 1, "differ from those of the proof"),
        ({"rows": 4}, 1, "for a board of 4 x 7"),
        ({"placements": [[[0, 7]]]}, 2, "placement 1 must be a list of [row, col]"),
        ({"mines": [[0, 1], [2]]}, 2, "'mines' must be a list of [row, col]"),
        ({"rows": "2"}, 2, "must be whole numbers"),
        ({"placements": 3}, 2, "no list of 'placements'"),
    ]:
        (sweeplab.folder / "proof/c.json").write_text(json.dumps(sound | change))
        assert (
            words
            in sweeplab.in_process("check", "game.mine", "proof", "--certificate", "proof/c.json", status=status).err
        )
    assert "line 1: this is not JSON" in rejection(
        sweeplab, "game.mine", "proof", "--certificate", "game.mine", status=2
    )


def test_python_checks_an_inference_with_its_placements(game, tmp_path):
    result = infer(game, certificate=True, proof=tmp_path)
    assert check(game, tmp_path, certificate=result.certificate).answer == "consistent"
    with pytest.raises(VerificationError, match="the certificate does not"):
        check(game, tmp_path, certificate=result.certificate[:1])
    assert infer(game.with_mines(1), proof=tmp_path).answer == check(game.with_mines(1), tmp_path).answer
    with pytest.raises(InputError, match="a certificate does not apply"):
        check(game.with_mines(1), tmp_path, certificate=result.certificate)


def test_proofs_of_format_1_are_still_accepted():
    """The files in `data/` are never written again."""
    data = ROOT / "tests/data"
    game, folder = read_board(data / "proofs1/game.mine"), data / "proofs1"
    assert check(game, folder / "certain", certificate=folder / "certain/placements.json").answer == "consistent"
    assert check(game.with_mines(1), folder / "total").uses_total
    assert len(check(read_board(data / "files1/disc.hyp"), folder / "disc").safe)
