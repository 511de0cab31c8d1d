"""What a run prints when it ends, and the main finding of each kind of study."""

import re
from statistics import geometric_mean

import pytest
from made_up import rows_of

from pipeline.analysis import findings

TIMEOUT = {"termination": "timeout", "answer": "unknown", "wall_s": 10.0}


def labels(out):
    return [line.split()[0] for line in out.splitlines() if "waited for a core" not in line]


def main_finding(done):
    return re.search(r"^Finding: (.*)", done.out, re.M)[1]


def test_a_passing_run_prints_four_lines_and_verbose_lists_every_check(sweeplab):
    done = sweeplab.run("generator=tree")
    assert labels(done.out) == ["Run:", "Finding:", "Checks:", "PASS:"]
    assert (
        "1 instance, 1 trial: 1 finished. The study has Minesweeper boards made from tree circuits in the paper layout,"
        " with literals=12. Its trials solve them with cadical, after presolve, in at most 60 s each."
    ) in done.out
    made = [check["name"] for check in done.summary["checks"] if check["checked"]]
    assert f"{len(made)} of {len(made)} checks passed. Independent evidence confirms 1 answer." in done.out
    verbose = sweeplab.run("generator=tree", "--verbose").out
    assert re.findall(r"^  ok +(.*): \d+ of \d+$", verbose, re.M) == made


def test_a_failing_run_lists_its_failed_checks_and_draws_no_conclusion(sweeplab):
    done = sweeplab.run("generator=strip", "presolve=false", "backend=faulty", "backends.faulty.fault=deny", status=1)
    assert set(re.findall(r"^  FAIL +(.*): 1 of 1 failed$", done.out, re.M)) == done.failed != set()
    assert main_finding(done).startswith("No conclusion") and "  ok" not in done.out


def test_the_summary_keeps_its_keys(sweeplab):
    keys = """verdict complete gaps instances unbuilt_instances folded_instances trials superseded in_several_folders
        not_yet_known verified unverified proofs terminations seeds checks not_checked failures reproductions
        ranking_warnings timing_warnings imprecise_points findings files state"""
    assert list(sweeplab.run("generator=strip").summary) == keys.split()


def test_a_comparison_of_layouts_gives_the_ratio_of_their_areas(sweeplab):
    done = sweeplab.run("generators.kcnf.variables=5", "samples=3", "layout=paper,compact")
    boards = done.results.instances.assign(area=lambda rows: rows["rows"] * rows["cols"])
    areas = boards.pivot(index="seed", columns="layout", values="area").astype(float)
    said = re.search(r"paper board has a geometric mean of (\S+) for compact \(3 circuits\)", main_finding(done))
    assert float(said[1]) == pytest.approx(geometric_mean(areas["compact"] / areas["paper"]), rel=0.005)


def test_a_sweep_of_the_clause_ratio_gives_the_consistent_share_at_its_ends(sweeplab):
    done = sweeplab.run("generators.kcnf={variables:4,ratio:[0.5,6,40]}", "layout=compact", "outputs=asserted,free")
    assert "from 100% (95% interval 21% to 100%) at ratio=0.5 to 0% (95% interval 0% to 79%) at" in main_finding(done)


def test_a_comparison_of_backends_names_the_leader_but_no_winner_on_few_instances(sweeplab):
    study = "generator=strip", "presolve=false", "backend=cadical,faulty", "backends.faulty.delay_s=0.5"
    finding = main_finding(sweeplab.run(*study))
    assert "cadical raw has the least wall time by geometric mean, but there are too few instances" in finding


def test_a_scaling_study_counts_a_size_only_if_all_smaller_ones_were_solved():
    def instance(size, a, b):
        trials = [{"backend": name} | ({"wall_s": time} if time else TIMEOUT) for name, time in (("a", a), ("b", b))]
        return {"size_options": "bits", "size_value": float(size)}, trials

    rows = rows_of(instance(1, 1, 2), instance(2, 1, None), instance(2, 1, 2), instance(4, 3, 5), instance(4, 4, 5))
    assert findings.describe_reach(findings.largest_solved_sizes(rows)) == (
        "a solved all 5 instances, up to bits=4; b solved 4 of 5 instances, including all up to bits=1."
    )


def test_a_scaling_study_opens_with_its_reach_and_growth_and_leaves_out_what_says_nothing(sweeplab):
    study = "generators.kcnf.variables=4,8,16", "samples=3", "layout=compact", "presolve=true,false", "report=true"
    assert re.match(r"cadical( raw)? solved all 9 instances, up to variables=16;", main_finding(sweeplab.run(*study)))
    report = sweeplab.folder / "out/report"
    sections = re.findall(r'<section id="(\w+)"', (report / "report.html").read_text())
    assert sections[:3] == ["scaling", "scaling_solve", "growth"]
    assert (
        not {"overhead", "cactus", "par2", "outcomes", "frontier"} & {*sections}
        and (report / "tables/overhead.tex").exists()
    )


@pytest.mark.parametrize("second", [[], [{"backend": "b", "timeout_s": 1.0} | TIMEOUT]], ids=["not run", "lower limit"])
def test_setups_that_had_other_instances_or_limits_are_not_compared_by_size(second):
    both = [{"backend": name, "wall_s": 1.0} for name in "ab"]
    trials = {1.0: both, 2.0: both, 3.0: both[:1] + second}
    rows = rows_of(*(({"size_options": "bits", "size_value": size}, own) for size, own in trials.items()))
    assert findings.largest_solved_sizes(rows).empty


def test_a_circuit_in_two_layouts_counts_once_in_the_interval_of_a_share(sweeplab):
    sweep = "generators.kcnf.variables=4", "generators.kcnf.ratio=0.5,1,20", "layout=paper,compact"
    assert "from 100% (95% interval 21% to 100%) at ratio=0.5" in " ".join(sweeplab.run(*sweep).summary["findings"])


def test_an_option_that_is_zipped_with_the_size_is_not_called_fixed(sweeplab):
    options = "variables=[4,5]", "planted=[false,true]"
    study = "generator=kcnf", *(f"generators.kcnf.{one}" for one in options), "+generators.kcnf.zip=[variables,planted]"
    assert "in the paper layout. It sweeps variables from 4 to 5." in sweeplab.run(*study, "backend=[]").out
