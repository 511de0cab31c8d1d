"""Layout plugins, tested on the manual's example layout: as it is, and with faults planted in it."""

import json
import os
import re
import shutil
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest
from layouts import WEAVE_SOURCE
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline import InputError, Layout, SizeFormula, Tile
from pipeline.core import plugins
from pipeline.experiment.worker import environment
from pipeline.reduction.kaye.tiles import AND_GATE
from pipeline.reduction.layouts import LAYOUTS, evaluate_formula
from pipeline.reduction.tile_checks import find_tile_flaw
from pipeline.workflows.tiles import inspect_layout


def weave_source(*edits):
    """Return the source of the example layout. The edits alternate between a text and its replacement."""
    source = WEAVE_SOURCE
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return source


@pytest.fixture
def load_weave(tmp_path, monkeypatch):
    """A function that makes the edited layout a plugin of this process, which imports it on first use."""

    def load(*edits):
        (tmp_path / "edited_weave.py").write_text(weave_source(*edits))
        monkeypatch.syspath_prepend(tmp_path)
        targets = {LAYOUTS.group: {"weave": "edited_weave:LAYOUT"}}
        monkeypatch.setattr(plugins, "_entry_points", lambda group: targets.get(group, {}))

    yield load
    sys.modules.pop("edited_weave", None)


def install(sweeplab, *edits):
    """Install the edited layout as a distribution, for commands that run in a process of their own."""
    site, source = sweeplab.folder / "site", weave_source(*edits)
    (site / "weave-1.0.dist-info").mkdir(parents=True, exist_ok=True)
    (site / "weave-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: weave\nVersion: 1.0\n")
    (site / "weave-1.0.dist-info/entry_points.txt").write_text("[sweeplab.layouts]\nweave = weave:LAYOUT\n")
    (site / "weave.py").write_text(source)
    shutil.rmtree(site / "__pycache__", ignore_errors=True)
    sweeplab.env["PYTHONPATH"] += f"{os.pathsep}{site}" * (str(site) not in sweeplab.env["PYTHONPATH"])


def table(sweeplab, name, report="out/report"):
    return pd.read_csv(sweeplab.folder / report / f"tables/{name}.csv")


@pytest.mark.long
def test_a_plugin_layout_passes_the_nightly_and_can_be_reported_after_it_is_uninstalled(sweeplab):
    install(sweeplab)
    night = "experiment=nightly", "seed=1", "samples=1", "fixed_samples=0", "generator=kcnf", "backend=cadical"
    night += ("outputs=asserted",)
    small = "generators.kcnf={variables:[3,4,5],ratio:1}", "backends.cadical.encoding=direct", "limits.timeout_s=30"
    study = *night, *small, "layout=[weave,kaye,compact]", "presolve=true", "arithmetic=auto", "thresholds=default"
    done = sweeplab.run(*study)
    rows = done.results.table
    assert rows.query("layout != 'kaye' or task in ('solve', 'infer')")["verified"].tolist() == [True] * 30
    assert all(sizes.keys() == {"clauses", "signals"} for sizes in rows.query("layout == 'weave'")["sizes"])
    counts = rows.query("task == 'count'").pivot(index="name", columns="layout", values="count").astype(int)
    assert counts["weave"].equals(counts["compact"]) and (counts["kaye"] > counts["compact"]).all()
    assert rows.query("layout == 'kaye'")["hidden_mines"].isna().all()
    assert "weave or not" in json.loads((sweeplab.folder / "out/audit.json").read_text())["tiles"]

    install(sweeplab, "PITCH = 6", "PITCH = 2 * 3")
    assert "12 stale" in sweeplab(*sweeplab.run_arguments(*study), "--dry-run").out

    shutil.rmtree(sweeplab.folder / "site")
    sweeplab("report", "out", "-o", "again")
    verdicts = table(sweeplab, "overhead", "again").set_index(["layout", "quantity"])["verdict"]
    assert verdicts["weave", "num_unrevealed"] == verdicts["kaye", "num_unrevealed"] == "exact"
    sizes, built = table(sweeplab, "layouts", "again").set_index("layout"), done.results.instances
    areas = built.assign(area=built["rows"] * built["cols"]).pivot(index="name", columns="layout", values="area")
    ratio = (areas["weave"] / areas["compact"]).prod() ** (1 / 3)
    assert sizes.loc["weave", "geometric mean ratio to compact"] == pytest.approx(ratio)
    assert sizes["cells exponent"].notna().all()
    assert set(table(sweeplab, "layout_times", "again")["layout"]) == {"weave", "kaye", "compact"}


def test_a_wrong_formula_fails_the_run_and_no_quantity_reaches_a_column(sweeplab):
    install(sweeplab, "signals - 2)", "signals - 1)", '"signals"', '"verified"', "8 * signals", "8 * verified")
    done = sweeplab.run("generator=tree", "layout=weave", "backend=[]", status=1)
    assert done.failed == {"weave num_unrevealed = clauses * (8 * verified - 1)"}
    assert done.results.instances["verified"].tolist() == [True]
    assert "clauses=" in table(sweeplab, "overhead").loc[0, "smallest counterexample"]

    [record] = (sweeplab.folder / "out/runs").glob("*.json")
    record.write_text(record.read_text().replace("clauses * (8 * verified - 1)", "open('ran', 'w')"))
    assert (
        "are damaged, so they are ignored" in sweeplab("report", "out").err and not (sweeplab.folder / "ran").exists()
    )


@pytest.mark.parametrize(
    ("edits", "found"),
    [
        ((". 3 . 4 .", ". 3 . . ."), "FAIL crossing: it has a solution that is not drawn"),
        (("PITCH = 6", "PITCH = 5", "- 1, PITCH * signals - 1", ", PITCH * signals"), "FAIL neighbours: "),
        (("so_far, 2 * signal)", "so_far, 2 * signal ^ row % 2)"), "does not fit the board: cell"),
        (
            ("PITCH = 6", "PITCH = 8", "clauses) - 1, PITCH * signals - 1", "clauses) - 3, PITCH * signals - 3"),
            "that is not drawn: see cell",
        ),
        (("fixed_total=True", "fixed_total=True, implied_flags=True"), "the clues do not imply the flag"),
        (("unpaired=ends", "unpaired=[]"), "mines, but the board"),
    ],
)
def test_tiles_shows_each_kind_of_fault(sweeplab, load_weave, edits, found):
    load_weave(*edits)
    out = sweeplab.in_process("tiles", "weave", "--samples", 2, "-o", "tiles.svg", status=1).out
    assert found in out and len(out.splitlines()) > 10
    assert "FAULT: " in "".join(ElementTree.parse(sweeplab.folder / "tiles.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (("P . . . {east}", "P . . {east}"), "tile 'crossing': row 2 has 4 marks"),
        (("rows=rows,", "rows=rows - 1,"), "reaches past the"),
        (("so_far, 2 * signal)", "so_far, 999)"), "a literal that the network does not have"),
        (('parts=["crossing", ', 'parts=["crosing", '), "did you mean 'crosing'"),
        (("in network.inputs]", "in [1]]"), "has cells for 1 inputs"),
        (('"clauses": len(clauses), ', ""), "it declares ['clauses', 'signals']"),
        (("LAYOUT = Layout(", "LAYOUT = plan\nOTHER = Layout("), "must name a pipeline.Layout"),
    ],
)
def test_a_plugins_mistake_gets_a_message_that_names_it(sweeplab, load_weave, edits, message):
    load_weave(*edits)
    err = sweeplab.in_process("reduce", "a & b", "--layout", "weave", "-o", "board.mine", status=2).err
    assert message in err and "'weave'" in err and not (sweeplab.folder / "board.mine").exists()


@pytest.mark.parametrize("layout", [name for name in LAYOUTS.ours if name != "routed"])  # test_routed.py has that one
def test_the_built_in_layouts_pass_the_tile_inspection(layout):
    found = inspect_layout(layout, samples=7)
    assert not any(found.flaws.values()) and found.boards == 14 and len(found.meetings) > 20


def test_a_tile_with_an_extra_or_a_missing_solution_is_flawed():
    four = Tile(
        "AND", AND_GATE.drawing, solutions=AND_GATE.solutions.replace("0 0 0 0 1 1 0\n", "").replace("        ", "    ")
    )
    assert find_tile_flaw(AND_GATE) is None and "not drawn" in find_tile_flaw(four).message
    assert "p = 0, q = 1 does not fit" in find_tile_flaw(Tile("crowded", "= P p =\n. . q .")).message


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tile("t", "P x"), "row 0, column 1 has the mark 'x'"),
        (lambda: Tile("t", ""), "no covered cell"),
        (lambda: Tile("t", "P = p"), "on one side only"),
        (lambda: Tile("t", "P s", solutions="p s \n 0 1"), "no line for p = 1, q = 0"),
        (lambda: Tile("t", "P s", solutions="p s \n 0 2"), "solution 1 must be 2 bits"),
        (lambda: Layout(print, tiles=[AND_GATE], parts=[], one_solution=True), "two solutions"),
        (lambda: Layout(print, tiles=[], parts=[], quantities={"rows": ""}), "not the name of a measured quantity"),
        (lambda: Layout(print, tiles=[], parts=[], formulas=[SizeFormula("rows", "gates")]), "'gates'"),
        (lambda: Layout(print, tiles=[], parts=[], formulas=[SizeFormula("hidden_mines", "1")]), "fixed_total"),
        (lambda: SizeFormula("rows", "1", kind="exactly"), "did you mean 'exact'"),
    ],
)
def test_a_declaration_that_makes_no_sense_is_refused(make, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make()


@pytest.mark.parametrize(
    "text", ["a.b", "a ** 9", "f(a, a)", "a // a", "a // 0", "'a'", "1.5", "a[0]", "(" * 300, "a\0", ""]
)
def test_a_formula_with_anything_but_arithmetic_is_refused(text):
    with pytest.raises(InputError):
        evaluate_formula(text, {"a": 2})


def test_a_worker_without_the_layout_differs_from_its_driver():
    assert environment([], [], layouts=["kaye", "weave"]).items() - environment([], []).items() == {
        ("layout weave", "not installed")
    }
