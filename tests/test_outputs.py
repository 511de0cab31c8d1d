"""The `outputs` axis, planted values, and the reporting of circuits that constant folding mostly removes."""

import json
from random import Random

import pandas as pd
import pytest
from oracles import assignments, outputs, random_circuit, truth_table
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline import Circuit, InputError, LimitError, count, generate, read_board, read_circuit, reduce
from pipeline.model.board import cells_sha256
from pipeline.reduction.reducer import measure_folding

HALF_ADDER = "INPUT(a)\nINPUT(b)\nOUTPUT(y[0])\nOUTPUT(y[1])\ny[0] = XOR(a, b)\ny[1] = AND(a, b)\n"
DECODER = "INPUT(a)\nINPUT(b)\nna = NOT(a)\nnb = NOT(b)\n" + "".join(
    f"OUTPUT(y{n})\ny{n} = AND({a}, {b})\n" for n, (a, b) in enumerate([("na", "nb"), ("a", "nb"), ("na", "b"), "ab"])
)


def test_a_planted_board_has_one_solution_for_each_input_that_gives_the_planted_values():
    random = Random(61)
    for seed in range(60):
        circuit = random_circuit(random)
        reduction = reduce(circuit, planted=seed, layout=random.choice(["paper", "compact"]))
        assert count(reduction.board) == truth_table(circuit).count(tuple(reduction.required.values())) > 0


def test_planted_values_are_the_same_in_every_release_and_vary_with_the_seed():
    wires = Circuit("abcdefgh", [], {name: signal for signal, name in enumerate("abcdefgh")})
    drawn = ["".join(str(int(bit)) for bit in reduce(wires, planted=seed).required.values()) for seed in range(3)]
    assert drawn == ["11111010", "01001110", "00101111"]


def test_planting_keeps_a_circuits_own_constraints():
    rare = Circuit("abcdef", [("and", range(6))], {"a": 0, "ok": 6}, assumed=["ok"])
    assert all(reduce(rare, planted=seed).required == {"a": True, "ok": True} for seed in range(10))
    with pytest.raises(LimitError, match="cannot choose planted outputs"):
        reduce(Circuit("a", [("or", [])], {"ok": 1}, assumed=["ok"]), planted=0)
    with pytest.raises(InputError, match="cannot be combined with"):
        reduce(rare, planted=0, required={"a": 1})


def test_a_circuit_that_is_called_settled_has_that_answer_for_every_input():
    random, settled = Random(62), set()
    for _ in range(300):
        circuit, layout, free = random_circuit(random), random.choice(["paper", "compact"]), random.random() < 0.3
        found = measure_folding(reduce(circuit, layout=layout, free=free))
        assert 0 <= found.kept_share <= 1 and (found.folded == "settled") == (found.verdict is not None)
        if found.verdict is not None:
            assert {all(outputs(circuit, bits).values()) for bits in assignments(circuit)} == {found.verdict}
            settled.add((layout, free, found.verdict))
    assert len(settled) == 8


@pytest.mark.parametrize(
    ("formula", "paper", "compact"),
    [
        ("a & ~b", None, None),
        ("(a | b) & (~a | c) & (b ^ c)", None, None),
        ("a & b & ~a", None, "settled"),
        ("(a | b) & (a | b) & (b | a) & (a | b)", None, "mostly"),
        ("(a & 0 & b & c & d) | e | f", "mostly", "mostly"),
        ("a | 1", "settled", "settled"),
    ],
)
def test_folding_by_hand(formula, paper, compact):
    found = [measure_folding(reduce(read_circuit(formula), layout=layout)).folded for layout in ("paper", "compact")]
    assert found == [paper, compact]


def test_logic_that_no_required_output_reads_is_not_counted_as_folded():
    adder = generate("dag", seed=1, variables=8, gates=60, outputs=60)
    assert measure_folding(reduce(adder, required={"out1": 1})).folded is None


def test_the_command_says_when_it_folded_and_plants_on_request(sweeplab, corpus):
    arguments = "reduce", corpus / "circuits/epfl/dec.aig", "--layout", "compact", "-o", "dec.mine", "--json"
    asserted, planted = sweeplab.in_process(*arguments), sweeplab.in_process(*arguments, "--planted", 1)
    assert "constant folding shows that no input" in asserted.err and "--planted" in asserted.err
    assert json.loads(asserted.out)["folded"] == "settled"
    assert json.loads(planted.out)["folded"] is None and not planted.err
    assert count(read_board(sweeplab.folder / "dec.mine")) == 1
    assert "cannot be combined with" in sweeplab.in_process(*arguments, "--planted", 1, "--free", status=2).err


def test_every_task_is_verified_under_each_choice_of_outputs_on_the_same_circuits(sweeplab):
    axes = "outputs=asserted,free,planted", "layout=paper,compact", "task=solve,count,infer,probabilities"
    done = sweeplab.run("generator=dag,pigeonhole,played", "generators.dag.outputs=3", "samples=2", *axes)
    table = done.results.table
    assert table["verified"].all() and done.summary["complete"]
    assert len(done.results.instances) == 2 * 2 * 6 + 2 and table.groupby("name")["seed"].nunique().max() == 1
    for row in table.query("task == 'count' and generator != 'played'").itertuples():
        circuit = generate(row.generator, seed=row.seed, options=json.loads(row.parameters))
        if row.outputs == "free":
            assert int(row.count) == 2 ** len(circuit.inputs)
            continue
        reduction = reduce(circuit, layout=row.layout, planted=row.seed if row.outputs == "planted" else None)
        assert row.board_sha256 == cells_sha256(reduction.board)
        assert int(row.count) == truth_table(circuit).count(tuple(reduction.required.values()))
    checked = {check["name"]: check["checked"] for check in done.summary["checks"]}
    assert checked["paper hidden_mines = E + displacement_mines + [n = num_inputs], if free"] == 4
    planted = table.query("outputs == 'planted'")["trial_id"].iloc[0]
    assert "reproduced" in sweeplab.in_process("replay", "out", planted).out


def test_files_take_named_values_and_a_planted_file_has_samples(sweeplab):
    (sweeplab.folder / "half.bench").write_text(HALF_ADDER)
    files = "generator=files", "generators.files.glob=half.bench", "task=count"
    done = sweeplab.run(
        *files, "generators.files.required=[{y:1},{y:3},{a:1}]", "outputs=asserted,planted", "samples=2"
    )
    counts = done.results.table.set_index("name")["count"]
    assert counts.drop(["half", "half #1"]).to_dict() == {"half y=1": "2", "half y=3": "0", "half a=1": "2"}
    assert done.results.table["verified"].all() and set(counts[["half", "half #1"]]) <= {"1", "2"}
    for bad, message in (("{z:1}", "half.bench: generators.files.required: unknown output"), ("y", "names and values")):
        assert (
            message
            in sweeplab.in_process(*sweeplab.run_arguments(*files, f"generators.files.required={bad}"), status=2).err
        )


def test_a_folded_circuit_is_marked_and_kept_out_of_size_ratios(sweeplab):
    (sweeplab.folder / "dec.bench").write_text(DECODER)
    done = sweeplab.run(
        "generator=files", "generators.files.glob=*.bench", "layout=paper,compact", "outputs=asserted,free"
    )
    folded = done.results.instances.dropna(subset="folded")
    assert folded[["layout", "outputs", "folded"]].to_numpy().tolist() == [["compact", "asserted", "settled"]]
    ratios = pd.read_csv(sweeplab.folder / "out/report/tables/layouts.csv").query("layout == 'compact'")
    assert ratios["family"].tolist() == ["files outputs=asserted", "files outputs=free"]
    assert ratios["circuits"].tolist() == [0, 1] and ratios["least ratio to paper"].isna().tolist() == [True, False]
    assert ratios["folded, left out"].tolist() == [1, 0]
    assert pd.read_csv(sweeplab.folder / "out/report/tables/folded.csv")["name"].tolist() == ["dec"]
    assert "Size ratios leave out 1 board whose" in sweeplab.in_process("report", "out", "--verbose").out


def test_planted_values_that_no_input_gives_fail_the_run(sweeplab):
    (sweeplab.folder / "dec.bench").write_text(DECODER)
    sweeplab.plant("model/goals.py", "bool(values[signal] & first_draw)", "not values[signal] & first_draw")
    done = sweeplab.run("generator=files", "generators.files.glob=*.bench", "outputs=planted", status=1)
    assert "boards fit their circuits" in done.failed


def test_a_failure_under_planted_outputs_is_shrunk_with_those_values(sweeplab):
    (sweeplab.folder / "never.bench").write_text("INPUT(a)\nINPUT(b)\nOUTPUT(y)\nn = NOT(a)\ny = AND(a, b, n)\n")
    files = "generator=files", "generators.files.glob=*.bench", "outputs=planted", "layout=compact"
    done = sweeplab.run(
        *files, "backend=faulty", "backends.faulty.fault=deny", "presolve=false", "audit=true", status=1
    )
    assert done.summary["reproductions"][0]["state"] == "minimal"  # with y true, a denial would be right
