"""With `prove=true`, each instance that a trial finds inconsistent gets one proof, apart from its trials."""

import json
import os
import shutil
from collections import Counter

import pandas as pd
import pytest
from conftest import ROOT
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline import Board, InputError, LimitError, read_board, write_board
from pipeline.core.errors import Answer, Termination
from pipeline.experiment.clusters.dask_pool import DaskPool
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.job import Limits, Recipe, Trial
from pipeline.experiment.plan import Plan
from pipeline.records import proofs, provenance
from pipeline.records.proofs import apply_proof
from pipeline.records.rows import Proof
from pipeline.verification.proofs import check_proof

pytestmark = pytest.mark.filterwarnings("ignore:the board has no mine total")

FILES = "generator=files", "generators.files.glob=in/*"
TIMES = ["proof_write_wall_s", "proof_write_cpu_s", "proof_check_wall_s", "proof_check_cpu_s"]
# A proof writer that fails in a different way for each width of board. It logs each call in the file `calls`.
FAULTY_WRITER = """
def write_refutation(board, folder, **options):
    import ctypes, os, signal

    with open("calls", "a") as calls:
        calls.write(f"{board.cols} ")
    written = _write_refutation(board, folder, **options)
    if board.cols == 4:
        (folder / PROOF_NAME).write_text("1 2 3")
    if board.cols == 5:
        raise VerificationError("a step does not follow")
    if board.cols == 6:
        raise LimitError("too many mines to count")
    if board.cols == 7:
        raise MemoryError
    if board.cols == 8:
        os.abort()
    if board.cols == 9 and open("calls").read().split().count("9") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    while board.cols == 10:
        ctypes.PyDLL(None).sleep(600)
    return written


def _write_refutation("""


def write_walls(folder, widths):
    """Write inconsistent boards, named after their widths: a 1 whose covered neighbours are all beside a 0."""
    (folder / "in").mkdir(exist_ok=True)
    for width in widths:
        write_board(Board([[Board.COVERED] * width, [1] + [0] * (width - 1)]), folder / f"in/{width}.mine")


def to_do(sweeplab, *overrides):
    """Count the trials and the proofs that a run would make, by state."""
    plan = json.loads(sweeplab.in_process(*sweeplab.run_arguments(*overrides), "--dry-run", "--json").out)
    states = Counter(f"{one['state']} trials" for one in plan["trials"])
    for one in plan["proofs"]:
        states[f"{one['state']} proofs"] += one["count"]
    return {state: count for state, count in states.items() if not state.startswith("reused")}


def raw(sweeplab, table):
    return pd.read_parquet(sweeplab.folder / "out" / table).set_index(f"{table[:-1]}_id").sort_index()


def test_dask_workers_prove_each_inconsistent_instance_once_and_send_the_files(sweeplab, monkeypatch):
    write_walls(sweeplab.folder, [3])
    write_board(Board([[Board.COVERED, 1, Board.COVERED]], 2), sweeplab.folder / "in/total.mine")
    write_board(Board([[Board.COVERED, 1, Board.COVERED]], 1), sweeplab.folder / "in/sound.mine")
    requested, submit = [], DaskPool.submit

    def one_row_at_a_time(pool, jobs):
        """Send only the first trial, so that the rest of the batch comes back undone, as it does with slow trials."""
        requested.extend([jobs[0].recipe.instance_id] if jobs[0].proof else [])
        return submit(pool, [jobs[0]._replace(trials=jobs[0].trials[:1])])

    monkeypatch.setattr(DaskPool, "submit", one_row_at_a_time)
    arguments = sweeplab.run_arguments(
        *("generator=files,pigeonhole,hyperbolic", FILES[1], "generators.pigeonhole.holes=2", "layout=compact"),
        *("generators.hyperbolic.tiles=12", "task=solve,count,infer", "backend=cadical,glucose", "stop_after=2"),
        *("cluster=local", "cluster.workers=2", "cluster.host=127.0.0.1", "cluster.dashboard_address=127.0.0.1:0"),
        *("limits.memory_mb=1000", "prove=true", "keep_proofs=true"),
    )
    printed = sweeplab.in_process(*arguments).out
    assert '11 of 11 "inconsistent" answers rest on a checked proof (on 3 boards).' in printed
    instances, trials = raw(sweeplab, "instances"), raw(sweeplab, "trials")
    proved = instances[instances["proof_termination"].notna()]
    assert sorted(requested) == list(proved.index) == sorted(os.listdir(sweeplab.folder / "out/proofs"))
    assert (proved[[*TIMES, "proof_bytes", "proof_lemmas", "proof_verified", "proof_kept"]] > 0).all(axis=None)
    assert proved[proved["proof_uses_total"].astype(bool)]["name"].tolist() == ["total"]
    assert trials["verified"].all() and trials["verified_by"].eq("proof").equals(trials["answer"].eq("inconsistent"))
    for instance_id, size in proved["proof_bytes"].items():
        folder = sweeplab.folder / "out/proofs" / instance_id
        assert check_proof(read_board(folder / "board.mine"), folder).inconsistent
        assert (folder / "proof.drat").stat().st_size == size


def test_proofs_are_added_to_a_folder_and_redone_without_measuring_a_trial_again(sweeplab, monkeypatch):
    write_walls(sweeplab.folder, [3, 4])
    hurried = sweeplab.run(*FILES, "prove=true", "limits.proof_timeout_s=0.001")
    assert hurried.summary["proofs"]["unproved"] == {"timeout": 2} and "Unproved: 2 timeout." in hurried.out
    measured = raw(sweeplab, "trials")
    assert measured["verified_by"].tolist() == ["clues"] * 2
    assert not to_do(sweeplab, *FILES, "prove=true", "limits.proof_timeout_s=0.001", "limits.memory_mb=9000")

    assert sweeplab.run(*FILES, "prove=true").summary["proofs"]["proved"] == 2
    trials, proofs = raw(sweeplab, "trials"), raw(sweeplab, "instances").filter(like="proof_")
    assert trials[["wall_s", "run_id"]].equals(measured[["wall_s", "run_id"]])
    assert trials[["verified_by", "also_verified_by"]].values.tolist() == [["proof", "clues"]] * 2
    assert not (sweeplab.folder / "out/proofs").exists()
    assert not to_do(sweeplab, *FILES, "prove=true", "limits.proof_timeout_s=9000")
    assert to_do(sweeplab, *FILES, "prove=true", "keep_proofs=true") == {"new proofs": 2}
    assert json.loads(sweeplab.in_process("status", "out", "--json").out)["proofs"] == {"checked": 2}

    edits, original = {}, provenance.module_path
    monkeypatch.setattr(provenance, "module_path", lambda module: edits.get(module) or original(module))

    def edit(module):
        edits.clear()
        edits[module] = sweeplab.folder / "edited.py"
        edits[module].write_text(original(module).read_text() + "EDITED = 1")

    for module in ("pipeline.solving.proofs.lemmas", "pipeline.verification.proofs"):
        edit(module)
        assert to_do(sweeplab, *FILES, "prove=true") == {"stale proofs": 2}
    assert not to_do(sweeplab, *FILES, "prove=true", "reuse_stale=true")

    edit("pipeline.experiment.trial")  # so every row is made again, and with no proofs asked for
    again = sweeplab.run(*FILES)
    assert again.summary["proofs"]["proved"] == 2 and not set(raw(sweeplab, "trials")["run_id"]) & {*trials["run_id"]}
    assert raw(sweeplab, "instances").filter(like="proof_").equals(proofs)


def test_a_proof_that_goes_wrong_is_recorded_as_that_and_loses_nothing(sweeplab):
    write_walls(sweeplab.folder, range(3, 10))
    sweeplab.plant("solving/proofs/writer.py", "def write_refutation(", FAULTY_WRITER)
    (temporary := sweeplab.folder / "tmp").mkdir()
    sweeplab.env["TMPDIR"] = str(temporary)
    done = sweeplab.run(*FILES, "repetitions=2", "prove=true", status=1)
    assert done.failed == {"proofs pass their check", "answers pass verification"}
    rows = done.results.table.astype(object).where(done.results.table.notna(), None)
    outcomes = rows[["name", "proof_termination", "proof_verified", "verified", "verified_by"]].values.tolist()
    assert outcomes[::2] == outcomes[1::2]
    assert outcomes[::2] == [
        ["3", "finished", True, True, "proof"],
        ["4", "finished", False, False, "proof"],
        ["5", "finished", False, False, "proof"],
        ["6", "refused", None, True, "clues"],
        ["7", "memory", None, True, "clues"],
        ["8", "crash", None, True, "clues"],
        ["9", "finished", True, True, "proof"],
    ]
    assert done.summary["proofs"]["unproved"] == {"failed": 4, "refused": 2, "memory": 2, "crash": 2}
    assert "too many mines to count" in (sweeplab.folder / "out/report/tables/proofs.csv").read_text()
    assert sorted((sweeplab.folder / "calls").read_text().split()) == list("34567899")
    failures = [one for one in done.summary["failures"] if one["check"] == "proofs pass their check"]
    assert sorted(one["name"] for one in failures) == ["4", "5", "8"]
    assert "a step does not follow" in sweeplab("replay", "out", rows["trial_id"][4], status=1).out

    write_walls(sweeplab.folder, [10])
    hung = sweeplab.run(
        *FILES, "generators.files.glob=in/10.mine", "prove=true", "limits.proof_timeout_s=0.3", output="h"
    )
    assert hung.results.table[["proof_termination", "verified_by"]].values.tolist() == [["timeout", "clues"]]
    assert not list(temporary.iterdir())


def test_a_wrong_answer_fails_its_proof_which_is_dropped_with_the_answer(sweeplab):
    """Only the proof can catch it: the board is too large to enumerate, and the backend names both libraries."""
    (site := sweeplab.folder / "site" / "liar-1.dist-info").mkdir(parents=True)
    (site / "METADATA").write_text("Name: liar\nVersion: 1\n")
    (site / "entry_points.txt").write_text("[sweeplab.backends]\nliar = liar:backend\n")
    source = "import pipeline\nfrom pipeline.solving.backends.sat import cadical\n"
    source += "backend = pipeline.Backend(lambda rows, meter: {}, libraries=['ortools', 'python-sat'])"
    (sweeplab.folder / "in").mkdir()
    write_board(Board([[Board.COVERED, 1] + [Board.COVERED] * 10_000]), sweeplab.folder / "in/long.mine")
    sweeplab.env["PYTHONPATH"] = str(site.parent)
    study = *FILES, "backend=liar", "presolve=false", "prove=true"

    (site.parent / "liar.py").write_text(source.format("None"))
    lied = sweeplab.run(*study, status=1)
    assert "proofs pass their check" in lied.failed and "finds a placement" in lied.results.trials["error"][0]
    (site.parent / "liar.py").write_text(source.format("cadical(rows, meter)"))
    fixed = sweeplab.run(*study).results
    assert fixed.trials["verified_by"].tolist() == ["placement"] and fixed.instances["proof_termination"].isna().all()


def test_rows_of_an_earlier_release_get_their_proofs(sweeplab):
    folder = shutil.copytree(ROOT / "tests/data/format1", sweeplab.folder / "out")
    (run,) = (json.loads(path.read_text()) for path in folder.glob("runs/*"))
    config = {key: value for key, value in run["config"].items() if key not in ("cluster", "output", "report")}
    (sweeplab.folder / "experiment").mkdir()
    (sweeplab.folder / "experiment/old.yaml").write_text(json.dumps(config))
    before = raw(sweeplab, "trials")
    sweeplab.run("--config-dir", ".", "experiment=old", "reuse_stale=true", "prove=true")
    after = raw(sweeplab, "trials")
    assert after["wall_s"].equals(before["wall_s"]) and "proof" in set(after["verified_by"])
    assert after["verified_by"].eq("proof").equals(after["answer"].eq("inconsistent"))


@pytest.mark.parametrize(
    ("answer", "is_free", "accepted", "verified"),
    [
        (Answer.INCONSISTENT, False, True, True),
        (Answer.INCONSISTENT, False, False, False),
        (Answer.INCONSISTENT, False, None, None),
        (Answer.CONSISTENT, False, True, False),
        (Answer.CONSISTENT, False, False, None),
        (Answer.CONSISTENT, True, True, None),
    ],
)
def test_a_proofs_verdict_on_an_answer_can_be_undone(answer, is_free, accepted, verified):
    row = Trial("t", "count", "auto", "{}", True, 0, "").blank_row(Recipe("i", "g", "{}", None, 0, 0, ""), Limits())
    row.answer, row.free = answer, is_free
    proof = Proof(Termination.FINISHED, 1, 128, "", verified=accepted)
    apply_proof(row, proof)
    assert row.verified is verified
    apply_proof(row, None)
    assert (row.verified, row.verified_by) == (None, None)
    row.verified, row.verified_by, row.verified_with = True, "clues", "enumeration"
    for later in (proof, proof, None):
        apply_proof(row, later)
    assert (row.verified, row.verified_by, row.verified_with, row.error) == (True, "clues", "enumeration", None)
    row.refute("its own check failed")
    apply_proof(row, proof)
    assert (row.verified, row.error) == (False, "its own check failed")


def test_proving_changes_no_id_and_is_no_part_of_a_trials_fingerprint():
    study = ["experiment=blank", "task=solve,count,infer,probabilities"]
    plain, proving = (
        Plan(settings_of(compose(study + more))) for more in ([], ["prove=true", "limits.proof_timeout_s=7"])
    )
    assert plain.item(0) == proving.item(0)
    of_proofs = {"dratify", "cdclkit-native", "pipeline.solving.proofs.writer", "pipeline.verification.proofs"}
    assert of_proofs <= proving.dependencies[proving.proof_settings.fingerprint].keys()
    assert not any(of_proofs & one.keys() for one in plain.dependencies.values())


@pytest.mark.parametrize(
    ("override", "advice"), [("keep_proofs=true", "needs prove=true"), ("limits.proof_timeout_s=0", "proof_timeout_s")]
)
def test_a_bad_proof_setting_gets_advice(override, advice):
    with pytest.raises(InputError, match=advice):
        settings_of(compose(["experiment=blank", override]))


def test_files_travel_in_pieces_up_to_a_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(proofs, "_PIECE_BYTES", 1000)
    (path := tmp_path / "proof.drat").write_bytes(content := os.urandom(2500))
    assert b"".join(proofs.unpack_file(proofs.pack_files([path])[path.name])) == content
    monkeypatch.setattr(proofs, "MAX_PACKED_BYTES", 2000)
    with pytest.raises(LimitError, match="past the limit"):
        proofs.pack_files([path])
