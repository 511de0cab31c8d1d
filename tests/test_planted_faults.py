"""The checks can fail: the nightly experiment catches each fault of the catalogue, and passes without one."""

import pytest
from planted import CATALOGUE, EXPORTS

from pipeline.experiment.config.compose import compose

# With no audit, so that nothing is shrunk, and with time enough that a busy machine hides no fault behind a timeout.
NIGHT = "experiment=nightly", "seed=20260101", "audit=false", "budget_s=null", "fixed_samples=0", "limits.timeout_s=30"


@pytest.mark.long
@pytest.mark.parametrize("name", CATALOGUE)
def test_the_nightly_catches(sweeplab, name):
    fault = CATALOGUE[name]
    sweeplab.plant(fault.module, fault.old, fault.new)
    if fault.module.startswith("solving/play/"):
        sweeplab.env["NUMBA_DISABLE_JIT"] = "1"  # the few games take less time than compiling the fault
    axes = [f"{axis}={value}" for axis, value in fault.axes.items()]
    audit = f"audit={fault.caught_by == EXPORTS}"
    done = sweeplab.run(*NIGHT, *axes, audit, f"samples={fault.samples}", "prove=false", status=1)
    assert fault.caught_by in done.failed


def test_every_slice_is_part_of_the_nightly():
    night = compose(["experiment=nightly"])
    assert len(CATALOGUE) >= 30
    assert all(value in night[axis] for fault in CATALOGUE.values() for axis, value in fault.axes.items())


def test_the_same_instances_pass_without_a_fault(sweeplab):
    planted_in = "layout=[paper,compact]", "backend=cadical", "backends.cadical.encoding=direct", "presolve=true"
    done = sweeplab.run(*NIGHT, "samples=1", "thresholds=default", "arithmetic=auto", "outputs=asserted", *planted_in)
    assert done.summary["complete"] and done.out.splitlines()[-1].startswith("PASS")
    assert done.summary["verified"] > 0.98 * done.summary["trials"]
