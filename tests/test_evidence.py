"""The evidence behind `verified`, and the verdict of a run that has too little of it."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from conftest import ROOT
from ganak import needs_ganak

from pipeline import load_results
from pipeline.analysis.report import CheckedResults

# Too many inputs to simulate. The first is unsatisfiable, and the second is not.
WIDE = "generator=kcnf", "layout=compact", "generators.kcnf={variables:40,ratio:7}"
WIDE_SATISFIABLE = "generator=kcnf", "layout=compact", "generators.kcnf={variables:40,ratio:3}"


def checked(done):
    return {check["name"]: check["checked"] for check in done.summary["checks"]}


def evidence(trials):
    return set(trials[["verified_by", "verified_with"]].fillna("none").itertuples(index=False, name=None))


def junit(sweeplab):
    suite = ElementTree.parse(sweeplab.folder / "out/report/junit.xml").getroot()[0]
    assert {"tests", "failures", "errors", "skipped"} <= suite.attrib.keys()
    return suite


def test_each_answer_records_its_evidence(sweeplab):
    done = sweeplab.run(
        "generator=[kcnf,pigeonhole,perturbed]",
        "generators.kcnf={variables:8,ratio:[1,9]}",
        "generators.pigeonhole.holes=5",
        "generators.perturbed={rows:6,cols:6,revealed:0.9}",
        "layout=compact",
        "task=[solve,count]",
    )
    trials = done.results.trials
    assert trials["verified"].all() and (trials["check_termination"] == "finished").all()
    assert evidence(trials) == {
        ("placement", "checker"),
        ("source circuit", "simulation"),
        ("generator", "construction"),
        ("clues", "enumeration"),
    }
    assert trials["counting_route"].notna().tolist() == (trials["task"] == "count").tolist()


def test_a_refutation_comes_from_another_library_than_the_trials(sweeplab):
    done = sweeplab.run(*WIDE, "backend=[cadical,cpsat,faulty,declared]")
    assert done.results.trials.set_index("backend")["verified_with"].to_dict() == {
        "cadical": "ortools",
        "cpsat": "python-sat",
        "faulty": "ortools+python-sat",  # it does not say what it uses
        "declared": "ortools",
    }
    assert done.results.instances["refuted_with"].tolist() == ["ortools+python-sat"]
    assert "python-sat 1." in done.results.runs[0]["backends"]["declared"]


@needs_ganak
def test_a_count_by_ganak_says_so_and_is_confirmed_without_it(sweeplab):
    done = sweeplab.run(*WIDE, "generators.kcnf.ratio=4.5", "generators.kcnf.planted=true", "task=count")
    assert done.results.trials["counting_route"].str.contains("ganak").all()
    assert evidence(done.results.trials) == {("source circuit", "ortools")}


def test_a_false_refutation_by_every_python_sat_backend_is_caught(sweeplab):
    sweeplab.plant("solving/backends/sat.py", "satisfiable = solver.solve()", "satisfiable = False")
    done = sweeplab.run(*WIDE_SATISFIABLE, "backend=[cadical,glucose,highs]", status=1)
    assert done.results.trials.set_index("backend")["verified"].to_dict() == {
        "cadical": False,
        "glucose": False,
        "highs": True,
    }
    assert "satisfiable, according to ortools" in done.out


def test_without_evidence_within_the_limits_an_answer_is_not_verified(sweeplab):
    sweeplab.plant("verification/references.py", "MIN_SECONDS = 10.0", "MIN_SECONDS = 1.0")
    sweeplab.plant(
        "verification/methods.py", "    model = cp_model", '    __import__("time").sleep(600)\n    model = cp_model'
    )
    done = sweeplab.run(*WIDE, "backend=[cadical,glucose]", "limits.timeout_s=3", status=3)
    trials = done.results.trials
    assert set(trials["answer"]) == {"inconsistent"} and trials["verified"].isna().all()
    assert set(trials["check_termination"]) == {"timeout"}
    assert (done.summary["unverified"], done.summary["complete"]) == (2, False)
    assert "INCOMPLETE: no answer could be checked" in done.out


def test_a_small_memory_limit_never_turns_the_reference_into_a_failure(sweeplab):
    done = sweeplab.run(*WIDE, "limits.memory_mb=128")
    assert done.results.trials["termination"].tolist() == ["finished"]


def test_agreement_of_backends_counts_only_instances_that_two_backends_answered(sweeplab):
    alone = checked(sweeplab.run("generator=perturbed", "samples=3", "repetitions=2", "presolve=[true,false]"))
    assert (alone["backends agree on answers"], alone["tasks and settings agree on answers"]) == (0, 3)
    assert (
        checked(sweeplab.run("generator=perturbed", "samples=2", "backend=glucose"))["backends agree on answers"] == 2
    )


def test_a_run_that_ends_at_its_budget_passes_and_says_what_is_left(sweeplab):
    study = "generator=strip", "samples=12", "backend=faulty", "backends.faulty.delay_s=0.1", "presolve=false"
    done = sweeplab.run(*study, "budget_s=0.3", "report=true")
    assert (done.summary["verdict"], done.summary["complete"]) == ("pass", False)
    assert f"PASS: the budget of 0.3 s ran out after {done.summary['trials']} of 12 trials" in done.out
    assert "<strong>PASS.</strong> The run ended as" in (sweeplab.folder / "out/report/report.html").read_text()
    assert "the budget" in junit(sweeplab)[-1].find("skipped").get("message")

    (path,) = (sweeplab.folder / "out/runs").iterdir()
    record = json.loads(path.read_text())
    for coverage in (record["coverage"] | {"backend": {"faulty": 12, "kissat": 12}}, {}):
        path.write_text(json.dumps(record | {"coverage": coverage}))
        assert CheckedResults([sweeplab.folder / "out"]).verdict == "incomplete"
    assert sweeplab.run(*study).summary["complete"] and len(junit(sweeplab)[-1]) == 0


def test_a_run_whose_record_is_unfinished_is_incomplete_even_with_all_its_rows(sweeplab):
    sweeplab.run("generator=strip")
    (path,) = (sweeplab.folder / "out/runs").iterdir()
    record = json.loads(path.read_text())
    path.write_text(json.dumps({k: v for k, v in record.items() if k not in ("finished", "complete", "delivered")}))
    assert "INCOMPLETE: the run has not finished (1 of 1 trials)" in sweeplab.in_process("report", "out", status=3).out
    assert junit(sweeplab).get("errors") == "1"
    assert sweeplab.run("generator=strip").summary["complete"]


@pytest.mark.parametrize(
    ("overrides", "gap"),
    [
        (("generator=tree", "limits.max_cells=100"), "no instance was built"),
        (("generator=played", "backend=[]"), "nothing was checked"),
    ],
)
def test_a_run_that_checked_nothing_says_so(sweeplab, overrides, gap):
    for _ in range(2):  # the second time, the stored summary is used
        done = sweeplab.run(*overrides, status=3)
        assert done.summary["verdict"] == "incomplete" and f"INCOMPLETE: {gap}" in done.out
    assert junit(sweeplab).get("errors") == "1"


def test_among_several_runs_a_failed_check_outranks_an_incomplete_run(sweeplab):
    wrong = "generator=strip", "backend=faulty", "backends.faulty.fault=deny", "presolve=false"
    arguments = sweeplab.run_arguments(*wrong, "limits.max_cells=1,1000", output="out${limits.max_cells}")
    out = sweeplab.in_process(*arguments, "--multirun", status=1).out
    assert "INCOMPLETE: " in out and "FAIL: " in out


def test_an_inconsistent_answer_from_before_evidence_was_recorded_is_not_counted_as_verified(sweeplab):
    trials = load_results(shutil.copytree(ROOT / "tests/data/format1", sweeplab.folder / "old")).trials
    refuted = (trials["answer"] == "inconsistent") & trials["verified"]
    summary = json.loads(sweeplab.in_process("report", "old", "--json").out)
    assert refuted.sum() > 0 and summary["verified"] == trials["verified"].sum() - refuted.sum()
