"""Verilog is read as Icarus Verilog simulates it, or refused with the name of the construct."""

import re
import shutil
import subprocess
import warnings
from random import Random

import pytest
from hardware import needs_yosys, quiet_notes

from pipeline import InputError, count, read_circuit, reduce
from pipeline.formats.circuits import verilog

pytestmark = [needs_yosys, quiet_notes]
needs_icarus = pytest.mark.skipif(not shutil.which("iverilog"), reason="Icarus Verilog is not on the PATH")
CYCLES = 40


def design(body, more=""):
    """Wrap a body in a module. Every design has these ports, so that one test bench serves all."""
    return f"module t(input clk, input [3:0] a, b, output [255:0] y);\n{body}\nendmodule\n{more}"


def read(folder, text, **options):
    (folder / "t.hex").write_text("1\n3\n3\n0\n")
    (folder / "t.v").write_text(text)
    return read_circuit(folder / "t.v", **options)


def stimulus():
    """Yield the inputs of each cycle. Often only one changes, which exposes a block that is not sensitive to it."""
    random, a, b = Random(5), 0, 0
    for _ in range(CYCLES):
        changed = random.randrange(4)
        a, b = random.randrange(16) if changed != 0 else a, random.randrange(16) if changed != 1 else b
        yield a, b


def simulate(folder):
    """Return Icarus's outputs in each cycle, after the inputs have settled and before the clock rises."""
    cycles = "".join(f'#10 a = {a}; b = {b}; #10 $display("y %b", y); clk = 1; #10 clk = 0;\n' for a, b in stimulus())
    bench = f"module bench; reg clk = 0; reg [3:0] a, b; wire [255:0] y; t t(clk, a, b, y); initial begin {cycles} end"
    (folder / "bench.v").write_text(f"{bench} endmodule")
    subprocess.run(["iverilog", "-g2012", "-s", "bench", "-o", "bench", "t.v", "bench.v"], cwd=folder, check=True)
    output = subprocess.run(
        ["vvp", "-n", "bench"], cwd=folder, check=True, capture_output=True, text=True, timeout=20
    ).stdout
    return re.findall(r"^y (\w+)$", output, re.M)


def evaluate_circuit(circuit):
    def output(values, word):
        return "".join(str(int(values[f"{word}[{place}]"])) for place in reversed(range(256)))

    def inputs(frame, a, b):
        return {f"{name}{frame}[{i}]": word >> i & 1 for name, word in (("a", a), ("b", b)) for i in range(4)}

    zeros = dict.fromkeys(circuit.inputs, False)
    if "y[0]" in circuit.outputs:
        return [output(circuit.evaluate(zeros | inputs("", a, b)), "y") for a, b in stimulus()]
    given = {name: bit for frame, pair in enumerate(stimulus()) for name, bit in inputs(f"@{frame}", *pair).items()}
    values = circuit.evaluate(zeros | given)
    return [output(values, f"y@{frame}") for frame in range(CYCLES)]


HINTS = design(
    """
  reg p, q, r, s; reg [1:0] u;
  always @* begin
    p = 0;
    case (1'b1) // synopsys parallel_case
      a[0]: p = 0;
      b[0]: p = 1;
    endcase
  end
  always @(*) begin q = 0; (* parallel_case, full_case *) case (1'b1) a[1]: q = 0; b[1]: q = 1; endcase end
  always @( * ) begin r = 0; case (a[1:0]) /* synthesis full_case */ 0: r = 1; 1: r = 1; endcase end
  always @* begin s = 0; unique case (1'b1) a[2]: s = 0; b[2]: s = 1; endcase end
  always @* begin
    u = 0;
    // synopsys translate_off
    u[0] = a[3];
    // synopsys translate_on
`ifndef SYNTHESIS
`ifndef YOSYS
    u[1] = b[3];
`endif
`endif
  end
  wire \\odd//name(* ;
  box box(a[0], \\odd//name(* );
  assign y = {p, q, r, s, u, \\odd//name(* };""",
    "(* blackbox *) module box(input i, output o); assign o = ~i; endmodule",
)
MEMORIES = design(
    """
  wire [1:0] d;
  look #(.F("t.hex")) look(a[1:0], d);
  reg [1:0] patched [0:3], squares [0:3], ram [0:3];
  integer i, j;
  initial begin $readmemh("t.hex", patched); patched[1] = 2; end
  initial for (j = 0; j < 4; j = j + 1) begin squares[j] = j * j; ram[j] = j; end
  always @(posedge clk) if (a[3]) ram[a[1:0]] <= b[1:0];
  reg found;
  always @(ram[b[3:2]] or a) if (ram[b[3:2]] == a[1:0]) found = 1; else found = 0;
  assign y = {d, patched[b[1:0]], squares[a[3:2]], found};""",
    """module look #(parameter F = "unset.hex") (input [1:0] k, output [1:0] d);
  reg [1:0] m [0:3];
  initial $readmemh(F, m);
  assign d = m[k];
endmodule""",
)
LOGIC = design(
    """
  parameter W = 2;
  reg p, t, n, late, early, c, called; reg [3:0] ones, g; integer i;
  function [1:0] add(input x, z); begin add = x; add = add + z; end endfunction
  function peek(input x); peek = x ^ b[0]; endfunction
  task invert(input x, output z); z = ~x; endtask
  always @(a[0] or a[W-1], b or t) begin t = a[0] & a[1]; p = t | ^b; end
  always @(a) begin : count ones = 0; for (i = 0; i < 4; i = i + 1) ones = ones + a[i]; end
  always @* begin early <= a[2]; late <= early; end
  always @(a or b) if (a[0]) begin : branch reg v; v = b[1]; n = ~v; end else n = 0;
  always_comb c = peek(a[3]);
  always @* invert(b[2], called);
  genvar k;
  for (k = 0; k < 4; k = k + 1) if (k < 2) always @(a[k]) g[k] = ~a[k]; else always @(b[k]) g[k] = b[k];
  wire #1 slow = a[1] ^ b[1];
  wire gate; nand #(1, 2) (gate, a[0], b[0]);
  assign y = {p, ones, late, n, c, called, g, slow, gate, add(a[0], b[0]), a === b};"""
)
REGISTERS = design(
    """
  reg signed [2:0] j = 0; wire signed [2:0] k = a[2:0]; reg below = 0;
  always @(posedge clk) for (j = 1'b0; j < 1'b1; j = j + 1'b1) below = k <= j;
  reg [3:0] q = 1, sum = 0, held = 3, shifted = 0, t; wire [3:0] next;
  wire reset = a == 3;
  assign #1 next = sum + a;
  always @(posedge clk) sum = next;
  always @(posedge clk or posedge reset) if (reset) q <= 0; else begin q <= #1 q + b; held <= q; end
  always_ff @(posedge clk) begin t = a ^ q; shifted <= {shifted, ^t}; end
  bit flag = 0;
  always @(posedge clk) flag <= flag ^ b[0];
  assign y = {below, q, sum, held, shifted, flag};"""
)


def random_expression(random, names, depth):
    if not depth:
        name = random.choice(names)
        literal = f"{random.randint(3, 5)}'{random.choice(['', 's'])}d{random.randrange(8)}"
        return random.choice([name, name, name, f"{name}[{random.randrange(3)}]", f"{name}[2:1]", literal])
    p, q, r = (random_expression(random, names, random.randrange(depth)) for _ in range(3))
    binary = random.choice([*"+-*&|^<>", "~^", "<<", ">>", ">>>", "<=", ">=", "==", "!=", "&&", "||"])
    unary = random.choice([*"-~!&|^", "$signed", "$unsigned"])
    return random.choice([*[f"({p} {binary} {q})"] * 4, f"({unary}({p}))", f"({p} ? {q} : {r})", f"{{{p}, {q}}}"])


def random_design(seed):
    """Return wires and registers of mixed widths and signs, each computed from earlier ones and its own old value."""
    random, names, lines = Random(seed), ["a", "b"], []
    for name in (f"v{number}" for number in range(24)):
        kind = f"{random.choice(['', 'signed'])} [{random.randint(2, 5)}:0] {name}"
        p, q, r = (random_expression(random, [*names, "a", "b"], 2) for _ in range(3))
        own = random_expression(random, [name, "a"], 2)
        loop = (
            f"for ({name}_i = 1'b0; {name}_i < 2'd2; {name}_i = {name}_i + 1'b1) {name} = {name} + ({p} <= {name}_i);"
        )
        choices = [
            f"wire {kind} = {p};",
            f"reg {kind}; always @* begin {name} = a ^ {p}; if ({q}) {name} = {own}; end",
            f"reg {kind}; always @* casez (b ^ {p}) 1: {name} = {q}; 3'b?10: {name} = {r}; default {name} = 1; endcase",
            f"reg {kind}; reg signed [2:0] {name}_i; always @* begin {name} = b; {loop} end",
            f"reg {kind} = {random.randrange(8)}; always @(posedge clk) if ({p}) {name} <= {q}; else {name} <= {own};",
        ]
        lines.append(random.choice(choices))
        names.append(name)
    return design("\n".join([*lines, f"assign y = {{{', '.join(names)}}};"]))


@needs_icarus
@pytest.mark.parametrize(
    "text",
    [HINTS, MEMORIES, LOGIC, REGISTERS, *map(random_design, range(2))],
    ids=["hints", "memories", "logic", "registers", "seed 0", "seed 1"],
)
def test_a_design_gives_the_outputs_that_icarus_gives(tmp_path, text):
    assert evaluate_circuit(read(tmp_path, text, frames=CYCLES)) == simulate(tmp_path)


def test_a_signed_comparison_with_a_loop_variable_is_signed(tmp_path):
    text = """module t(input clk, input signed [2:0] k, output reg y = 0);
      reg signed [2:0] j = 0;
      always @(posedge clk) for (j = 1'b0; j < 1'b1; j = j + 1'b1) y = k <= j;
    endmodule"""
    assert count(reduce(read(tmp_path, text, frames=2), required={"y@1": 1, "k@1": 0}).board) == 5


# Each body sets `r`, and is on line 3.
DIFFERENT = {
    "always @(a) r = a & b;": "line 3: this block reads 'b', which its sensitivity list leaves out",
    "always @(a[0] or b) r = a[3] & b[0];": "reads 'a', which its sensitivity list leaves out",
    "always @(a) begin s <= a; r <= s; end": "reads 's', which its sensitivity list leaves out",
    "always @* begin r = s; s = a; end": "line 3: this block reads 's' before it assigns it",
    "always @* r = 1;": "reads no signal",
    "function f(input x); f = x ^ b[0]; endfunction always @* r = f(a[0]);": "reads 'b', which is not one of its arg",
    "function f(input x); f = x ^ b[0]; endfunction wire w = f(a[0]); always @* r = w;": "line 3: a function or task",
    "always @(posedge clk) begin s <= a; #1 r <= s; end": "line 3: this delay .* suspends its block",
    "always @(posedge clk) begin r <= #2 a; r <= #1 b; end": "'r' is assigned with different delays",
    "wire c; assign #1 c = clk; always @(posedge clk) s <= a; always @(posedge c) r <= s;": "the clock 'c' has a delay",
    "always @(posedge clk) r <= clk;": "depends on its own clock 'clk'",
    "always @(posedge clk) s = r + a; always @(posedge clk) r = s;": "with =, and another clocked block reads it",
    "always @(posedge clk or posedge a[0]) if (a[0]) r <= b; else r <= 0;": "loads a value that is not constant",
    "always @(posedge clk or posedge a[0] or posedge b[0]) if (a[0]) r <= 0; else if (b[0]) r <= 1; else r <= 2;": (
        "more than one asynchronous set or reset"
    ),
    "wire w = a[0] ? 1'bx : b[0]; always @* if (!w) r = 1; else r = 2;": "line 3: .* may test an undefined value",
    "always @* if (!a[b]) r = 1; else r = 2;": "may test an undefined value",
    "always @* if (!a[b[1:0] +: 2]) r = 1; else r = 2;": "may test an undefined value",
    "always @* if (a / b[0]) r = 1; else r = 2;": "may test an undefined value",
    "always @* r = a[0] === 1'bx;": "may test an undefined value",
}
REFUSED = {
    "always begin r = a; end": "line 3: this always block does not begin with an event control",
    "always #5 r = ~r;": "does not begin with an event control",
    "always @* case (a[0]) /* synopsys full_case */ 0: r = b; endcase": "level-sensitive latch",
    "bit q; always @(posedge clk) q <= ~q; always @* r = q;": "line 3: a simulator starts 'q' at 0",
    """reg [1:0] m [0:3]; integer j; always @* r = m[a[1:0]];
    initial begin for (j = 0; j < 4; j = j + 1) m[j] = 0; $readmemh("t.hex", m); end""": (
        r"line 4: 'm' is assigned here and also loaded by \$readmemh"
    ),
}


def setting_r(body):
    return design(f"reg [3:0] r, s; assign y = r;\n{body}").replace(
        "r, s;", "r = 0, s = 0;" if "clk" in body else "r, s;"
    )


@pytest.fixture(scope="module")
def yosys_results():
    return {}


@pytest.fixture
def cached_yosys(monkeypatch, yosys_results):
    """Run Yosys once for a design that two tests read, since starting it takes most of their time."""
    run = verilog._run

    def cached(source, text, flags, script):
        key = text, flags, *script
        if key not in yosys_results:
            yosys_results[key] = run(source, text, flags, script)
        return yosys_results[key]

    monkeypatch.setattr(verilog, "_run", cached)


@pytest.mark.usefixtures("cached_yosys")
@pytest.mark.parametrize(("body", "message"), [*DIFFERENT.items(), *REFUSED.items()], ids=lambda text: text[-30:])
def test_what_yosys_would_read_differently_is_refused_by_name(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, setting_r(body), frames=2)


@needs_icarus
@pytest.mark.usefixtures("cached_yosys")
@pytest.mark.parametrize("body", DIFFERENT, ids=lambda text: text[-30:])
def test_the_lenient_reading_of_a_refused_design_does_differ_from_icarus(tmp_path, body):
    assert evaluate_circuit(read(tmp_path, setting_r(body), frames=CYCLES, lenient=True)) != simulate(tmp_path)


def test_a_refusal_names_its_place_in_and_after_an_included_file(tmp_path):
    (tmp_path / "part.vh").write_text("// two\n// lines\nreg r;\n")
    with pytest.raises(InputError, match=r"t\.v, line 3: this always block"):
        read(tmp_path, design('`include "part.vh"\nalways r = a;'))
    (tmp_path / "part.vh").write_text("/* two\nlines */ reg r;\nalways r = a;\n")
    with pytest.raises(InputError, match=r"t\.v: in .*part\.vh, line 3: this always block"):
        read(tmp_path, design('`include "part.vh"'))


@pytest.mark.parametrize(
    ("body", "has_x"),
    [
        ("always @* case (a[0]) 0: r = b; 1: r = ~b; endcase", False),
        ("reg [3:0] m [0:1]; always @(posedge clk) if (a[1]) m[a[0]] <= b; always @* r = m[b[0]];", False),
        ("always @* case (a[0]) 0: r = b; 1: r = 'bx; endcase", True),
        ("reg [3:0] m [0:1]; initial m[0] = 1; always @* r = m[b[0]];", True),
        ("reg [3:0] m [0:1]; always @(posedge clk) if (a[1]) m[a[0]] <= 'bx; always @* r = m[b[0]];", True),
    ],
)
def test_only_an_x_of_the_design_itself_gets_a_note(tmp_path, body, has_x):
    with warnings.catch_warnings(record=True, action="always") as notes:
        read(tmp_path, design(f"reg [3:0] r; assign y = r;\n{body}"), frames=2)
    assert any("undefined value" in str(note.message) for note in notes) == has_x
