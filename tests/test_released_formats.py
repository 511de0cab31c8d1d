"""Files that earlier releases wrote still open with nothing lost. Those in `data/` must never be regenerated."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from conftest import ROOT

from pipeline import count, load_results, read_board
from pipeline.analysis.data import load_data

DATA = ROOT / "tests/data"


@pytest.mark.parametrize("name", ["format1", "format1_evidence"])
def test_results_of_format_version_1_still_open_whole(sweeplab, name):
    folder = shutil.copytree(DATA / name, sweeplab.folder / "old")
    results = load_results(folder)
    for table in ("instances", "trials"):
        stored = pq.read_table(folder / table).to_pandas()
        loaded = getattr(results, table)
        assert len(stored) > 0
        for column in stored:
            assert loaded[column].dropna().tolist() == stored[column].dropna().tolist()
    assert json.loads(sweeplab.in_process("report", "old", "--json").out)["verdict"] == "pass"
    trial_ids = results.trials.drop_duplicates("instance_id")["trial_id"][:2]
    assert "reproduced" in sweeplab.in_process("replay", "old", *trial_ids).out


def test_rows_of_the_first_release_are_upgraded_for_the_analysis_but_not_for_load_results():
    stored, data = load_results(DATA / "format1"), load_data([DATA / "format1"])
    assert stored.instances[["name", "outputs", "size_options"]].isna().all(axis=None)
    assert data.instances[["name", "size_options"]].notna().all(axis=None)
    assert data.instances["outputs"].isin(["asserted"]).tolist() == data.instances["layout"].notna().tolist()
    # That release confirmed "inconsistent" with the solver that had said so, which is no evidence.
    was_verified, is_consistent = stored.trials["verified"].fillna(False), stored.trials["answer"] == "consistent"
    assert (was_verified & ~is_consistent).any() and stored.trials["verified_by"].isna().all()
    assert data.trials["verified"].notna().tolist() == (was_verified & is_consistent).tolist()
    assert data.trials["verified_by"].notna().tolist() == data.trials["verified"].notna().tolist()


def test_a_packed_board_still_maps_its_solution_to_the_circuits_inputs(sweeplab):
    def solve(name):
        return json.loads(sweeplab.in_process("solve", DATA / "files1" / name, "--json").out)

    assert solve("and.swb")["inputs"] == {"a": True, "b": False}
    miter = solve("miter.swb")
    assert (miter["equivalent"], miter["frames"], miter["differences"]) == (False, 2, {"q@1": [0, 1]})


def test_a_hyperbolic_board_still_opens():
    board = read_board(DATA / "files1/disc.hyp")
    assert (board.cells.size, count(board)) == (29, 12)
