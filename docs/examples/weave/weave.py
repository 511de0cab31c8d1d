"""A complete layout plugin. Install it with `pip install .` in this folder, and use it as `--layout weave`.

Each signal of the circuit runs down a column. Each clause of the circuit's Tseitin encoding runs along a row, which
starts as false, is ORed with each of the clause's literals, and must end as true.
"""

from pipeline import FloorPlan, Layout, Network, SizeFormula, Stamps, Tile

SQUARE = """
    . . Q . .
    . 1 . 2 .
    P . . . {east}
    . 3 . 4 .
    . . q . .
"""
CROSSING = Tile("crossing", SQUARE.format(east="p"), sides="NSWE")
OR = Tile("or", SQUARE.format(east="+"), sides="NSWE")
OR_NOT = Tile("or not", SQUARE.format(east="-"), sides="NSWE")
PITCH = 6
FALSE, TRUE = 0, 1  # literals: 2s stands for signal s and 2s + 1 for its negation, and signal 0 is always false


def clauses_of(network: Network) -> list[set[int]]:
    clauses = [{TRUE}]
    for signal, (op, args) in enumerate(network.gates, network.first_gate):
        out = 2 * signal
        if op == "or":
            clauses += [{out ^ 1, *args}, *({out, arg ^ 1} for arg in args)]
        else:
            clauses += [{args[0] ^ a, args[1] ^ b, out ^ a ^ b ^ 1} for a in (0, 1) for b in (0, 1)]
    return [clause for clause in clauses if not any(literal ^ 1 in clause for literal in clause)]


def cell_of(literal: int) -> tuple[int, int]:
    """A cell in the first row of tiles that holds a mine when the literal is true."""
    return 0 if literal % 2 else 4, PITCH * (literal // 2) + 2


def plan(network: Network, goal: int, free: bool) -> FloorPlan:
    clauses, signals = clauses_of(network) + ([] if free else [{goal}]), network.num_signals
    stamps = []
    for row, clause in enumerate(clauses):
        so_far = FALSE
        for signal in range(signals):
            read = clause & {2 * signal, 2 * signal + 1}
            tile = CROSSING if not read else OR if 2 * signal in read else OR_NOT
            stamps.append(
                Stamps(tile, "literal" if read else "crossing", PITCH * row, PITCH * signal, so_far, 2 * signal)
            )
            so_far = network.any_of([so_far, *read])
    rows, cols = PITCH * len(clauses) - 1, PITCH * signals - 1
    starts, ends = ([(row, col) for row in range(2, rows, PITCH)] for col in (0, cols - 1))
    return FloorPlan(
        rows=rows,
        cols=cols,
        stamps=stamps,
        inputs=[(*cell_of(2 * signal), True) for signal in network.inputs],
        output=cell_of(goal),
        asserted=starts + ends,
        unpaired=ends,
        sizes={"clauses": len(clauses), "signals": signals},
    )


LAYOUT = Layout(
    plan,
    tiles=[CROSSING, OR, OR_NOT],
    parts=["crossing", "literal"],
    quantities={"clauses": "rows of tiles", "signals": "columns of tiles"},
    formulas=[SizeFormula("num_unrevealed", "clauses * (8 * signals - 2)")],
    one_solution=True,
    fixed_total=True,
)
