"""What works and what is refused without pyganak, as on a Linux with glibc older than 2.34."""

import json
import sys

from conftest import PLUGINS, search_path
from test_verification import WIDE_SAT

from pipeline.verification.references import Reference

CIRCUITS = "generator=kcnf", "layout=compact", "generators.kcnf.planted=true", "generators.kcnf.ratio=4.5"
MISSING = "raise ModuleNotFoundError(\"No module named 'pyganak'\", name='pyganak')"
TOO_NEW = 'raise ImportError("libc.so.6: version `GLIBC_2.34\' not found")'


def hide_ganak(sweeplab, how):
    """Make the import of pyganak fail in the command, and in every process that it starts."""
    (sweeplab.folder / "hiding").mkdir()
    (sweeplab.folder / "hiding/pyganak.py").write_text(how)
    sweeplab.env["PYTHONPATH"] = search_path(sweeplab.folder / "hiding", PLUGINS)


def test_a_run_refuses_only_the_counts_that_need_ganak(sweeplab):
    hide_ganak(sweeplab, MISSING)
    results = sweeplab.run(*CIRCUITS, "generators.kcnf.variables=[4,40]", "task=[solve,count]").results
    rows = results.trials.merge(results.instances[["instance_id", "parameters"]], on="instance_id")
    is_wide = rows["parameters"].map(lambda text: json.loads(text)["variables"] == 40) & (rows["task"] == "count")
    (wide,) = rows[is_wide].itertuples()
    assert wide.termination == "refused" and "pyganak is not installed" in wide.error and "2.34" in wide.error
    assert rows["verified"][is_wide].isna().all() and rows["count"][is_wide].isna().all()
    assert rows["verified"][~is_wide].tolist() == [True] * 3


def test_the_command_names_the_cause_and_the_remedy(sweeplab):
    hide_ganak(sweeplab, TOO_NEW)
    options = "--option", "variables=40", "--option", "ratio=3"
    sweeplab.in_process("generate", "kcnf", *options, "-o", "wide.cnf")
    sweeplab.in_process("reduce", "wide.cnf", "--layout", "compact", "-o", "wide.mine")
    done = sweeplab("count", "wide.mine", status=3)
    assert not done.out and "GLIBC_2.34' not found" in done.err and "`pip install pyganak` needs Linux" in done.err


def test_the_reference_counts_with_cpsat_but_never_to_confirm_cpsat(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyganak", None)
    reference = Reference(WIDE_SAT, 60)
    counted = reference.count([])
    assert counted.solutions > 0 and counted.evidence.methods == ("ortools",)
    assert reference.count(["ortools"]) is None and "pyganak is missing" in reference.last_limit.message
