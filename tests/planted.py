"""A catalogue of faults, each one edit to the source, with the check that must catch it.

Every fault is run on a slice of the nightly experiment: some values of its axes, and its first samples. Ids do not
depend on what else is run, so whatever fails in the slice fails in the whole night of that seed.
"""

from typing import NamedTuple

BOARDS = "boards fit their circuits"
ANSWERS = "answers pass verification"
SELF_TEST = "the checkers pass their self-test"
EXPORTS = "exported boards give the right answers"
STORE = "the stored rows match what the workers delivered"
TRIAL_CRASHES = "trials run without a crash"
BUILD_CRASHES = "instances are built without a crash"


class Fault(NamedTuple):
    module: str
    old: str
    new: str
    caught_by: str
    axes: dict
    samples: int


DEFAULT_AXES = {
    "generator": "tree",
    "layout": "compact",
    "outputs": "asserted",
    "task": "solve",
    "backend": "cadical",
    "presolve": True,
    "arithmetic": "auto",
    "thresholds": "default",
}


def fault(module, old, new, caught_by, samples=1, **axes):
    return Fault(module, old, new, caught_by, DEFAULT_AXES | axes, samples)


def on_grids(module, old, new, caught_by=ANSWERS, **axes):
    return fault(module, old, new, caught_by, **{"generator": "perturbed", "presolve": False} | axes)


def on_paper(module, old, new, caught_by=BOARDS, **axes):
    return fault(module, old, new, caught_by, **{"generator": "pigeonhole", "layout": "paper"} | axes)


def in_inference(old, new, generator):
    axes = {"generator": generator, "outputs": "inference", "task": "infer"}
    return on_paper("reduction/paper/inference.py", old, new, ANSWERS, **axes)


def in_checker(old, new):
    return fault("verification/placements.py", old, new, SELF_TEST, generator="played")


GENERATORS = {
    "pigeonhole forgets a pigeon": fault(
        "generators/circuits.py",
        "clauses = seats + alone",
        "clauses = seats[1:] + alone",
        BOARDS,
        generator="pigeonhole",
    ),
    "the ripple adder drops a carry": fault(
        "generators/circuits.py", 'builder.gate("or", pairs)', 'builder.gate("and", pairs)', BOARDS, generator="adder"
    ),
    "clues count the cell's own column twice": on_grids(
        "model/game.py", "sums += columns[..., 2:]", "sums += columns[..., 1:-1] // 2", generator="scattered"
    ),
    "a hyperbolic board gets too few mines": on_grids(
        "generators/grids.py", "len(mines) if total", "len(mines) // 4 if total", generator="hyperbolic"
    ),
}
TILES = {
    "an inference board repeats a variable within a group": in_inference("|= groups_with[variable]", "|= 0", "kcnf"),
    "an inference board is always satisfiable": in_inference("self._implied.pop(literal, ())", "()", "parity"),
    "an inference board is never satisfiable": in_inference("if FALSE in self._asserted:", "if True:", "dag"),
    "the crossing lacks a cell": on_paper("reduction/paper/tiles.py", ". 3 . 4 .", ". 3 . . ."),
    "the OR gate's output is another minterm": on_paper("reduction/paper/tiles.py", ". . . 1 . 4", ". . . 4 . 1"),
    "the compact gate negates its operand": fault("reduction/compact/tiles.py", "P . . . +", "P . . . -", BOARDS),
    "the final inverter is wider": on_paper(
        "reduction/paper/tiles.py", '"P . p", sides', '"P . p P . p", sides', "paper cols = 11 + 6n + 17h"
    ),
}
FLOOR_PLAN = {
    "two gate layers too many": on_paper(
        "reduction/paper/builder.py",
        "max(1, formula.heights[top])",
        "max(1, formula.heights[top]) + 2",
        "paper cols = 11 + 6n + 17h",
    ),
    "a spare row": on_paper(
        "reduction/paper/builder.py", "_BOTTOM_MARGIN = 1", "_BOTTOM_MARGIN = 2", "paper rows = 3 + 6l"
    ),
    "inputs are read negated": on_paper("reduction/paper/builder.py", "when=False", "when=True"),
    "the output is not flagged": on_paper("reduction/plan.py", "cells[cell] = FLAG", "pass"),
    "the total is one too high": fault("reduction/plan.py", "total + lacking)", "total + lacking + 1)", BOARDS),
    "only the last output is asserted": fault(
        "reduction/reducer.py",
        "dict.fromkeys(circuit.outputs, True)",
        "dict.fromkeys([*circuit.outputs][-1:], True)",
        ANSWERS,
        generator="dag",
    ),
}
ENCODERS = {
    "clues ignore flags": fault("model/constraints.py", "centre - _flags_around(frame, pitch)", "centre + 0", ANSWERS),
    "hyperbolic clues are one too high": on_grids(
        "model/constraints.py",
        "needs = board.cells[0, is_clue] -",
        "needs = 1 + board.cells[0, is_clue] -",
        generator="hyperbolic",
    ),
    "the direct encoding forbids too much": on_grids("model/cnf.py", "inputs], high + 1)", "inputs], max(1, high))"),
    "the sequential counter is too tight": on_grids(
        "model/cnf.py", "atmost(literals, bound,", 'atmost(literals, bound - (encoding == "seqcounter"),'
    ),
    "the totalizer is too loose": on_grids(
        "model/cnf.py", "atmost(literals, bound,", 'atmost(literals, bound + (encoding == "totalizer"),'
    ),
    "native bounds lose their lower side": on_grids(
        "model/cnf.py", "(-inputs, length - least)", "(-inputs, length)", backend="minicard"
    ),
    "the baseline's XOR is negated": fault("model/network.py", "a == b", "a != b", BOARDS, generator="parity"),
    "HiGHS gets rows one too high": on_grids(
        "solving/backends/highs.py", "constraints.low.astype(float)", "constraints.low + 1.0", backend="highs"
    ),
    "CP-SAT gets no lower bounds": on_grids(
        "solving/backends/cpsat.py", "extend((low, high))", "extend((-99, high))", backend="cpsat"
    ),
    "brute force takes strict bounds": on_grids(
        "solving/backends/brute.py", "(low <= sums)", "(low < sums)", backend="brute"
    ),
    "the decomposition loses its solution": on_grids(
        "solving/backends/decomposition.py",
        "None if diagram is None else",
        "None if diagram else",
        backend="decomposition",
    ),
    "every python-sat solver denies": fault(
        "solving/backends/sat.py",
        "satisfiable = solver.solve()",
        "satisfiable = False",
        ANSWERS,
        generator="kcnf",
    ),
}
PRESOLVE = {
    "at least one of two is taken for exactly one": fault(
        "solving/presolve/rows.py",
        "(self.size == 2) & (self.low == 1) & (self.high == 1)",
        "(self.size == 2) & (self.low == 1)",
        ANSWERS,
        generator="kcnf",
    ),
    "a clue of 0 forces mines": on_grids(
        "solving/presolve/rows.py",
        "negated_if(literals, rows.high.take(full) == 0)",
        "literals",
        presolve=True,
    ),
    "a cluster takes opposite cells for equal": on_paper(
        "solving/presolve/patterns.py",
        "twins[variable] = negated_if(twin, sign)",
        "twins[variable] = literal_of(twin >> 1)",
        ANSWERS,
        generator="tree",
    ),
    "a difference of clues has the wrong need": on_grids(
        "solving/presolve/rules.py",
        "needs = left.low + right.low",
        "needs = left.low + right.low + 1",
        samples=4,  # the other rules leave this one little to do
        presolve=True,
    ),
    "a cancelled total is a contradiction": fault(
        "solving/presolve/engine.py", "self.total.target != 0", "self.total.target == 0", ANSWERS
    ),
}


def in_diagram(module, old, new, **axes):
    return on_grids(f"solving/{module}", old, new, generator="scattered", **axes)


COUNTING = {
    "a binomial is one off": in_diagram(
        "polynomials.py", "binomials(self._spare,", "binomials(self._spare + 1,", task="count"
    ),
    "cells that touch no clue are not counted": fault(
        "solving/count.py",
        "<< self._free",
        "<< 0",
        ANSWERS,
        generator="played",
        task="count",
        presolve=False,
    ),
    "a diagram keeps the nodes that lead nowhere": in_diagram(
        "diagram/nodes.py", "made = in_use.take(", "made = (in_use | True).take(", task="infer"
    ),
    "inference misses a safe cell": in_diagram(
        "infer.py", "safe, mines, None, found.certificate", "safe[1:], mines, None, found.certificate", task="infer"
    ),
}
DEFAULT_METHOD = {
    "the default solve always denies": fault(
        "solving/solve.py",
        "        return _auto_placement(board, meter)",
        "        return None",
        ANSWERS,
        backend="auto",
    ),
    "the public solve always denies": fault(
        "solving/solve.py", "return Solution(board, placement,", "return Solution(board, None,", EXPORTS
    ),
    "the default solve drops the total": on_grids(
        "solving/auto.py",
        "if start is None or problem.total is None:",
        "if True:",
        generator="miscounted",
        backend="auto",
        presolve=True,
        thresholds="low",
    ),
    "HiGHS's solution under a total is lost": on_grids(
        "solving/auto.py",
        "return None if values is None else slack.fill(values)",
        "return None",
        generator="square",
        backend="auto",
        presolve=True,
        thresholds="low",
        samples=4,
    ),
}


def in_float(old, new):
    axes = {"generator": "square", "task": "probabilities", "arithmetic": "float"}
    return on_grids("solving/diagram/counting.py", old, new, **axes)


def in_wide(old, new, task):
    return on_grids("solving/count.py", old, new, generator="square", task=task, thresholds="low")


FLOATING_POINT_AND_GANAK = {
    "the opposite angles are left out": in_float("copies = 2 if step else 1", "copies = 1"),
    "distant totals are taken for the target": in_float("return (farthest + 1) | 1, 0.0", "return 3, 0.0"),
    "a spare cell has the chance of its opposite": in_float("factor * heavy * phase", "factor * light"),
    "Ganak's counts are one total off": in_wide("Polynomial(self.lowest,", "Polynomial(self.lowest + 1,", "count"),
    "Ganak counts the safe cells": in_wide("ganak(cnf, variable + 1)", "ganak(cnf, -variable - 1)", "probabilities"),
}
TOTALS = {
    "a product is cut short": on_grids(
        "solving/polynomials.py",
        "self._target - others_least)",
        "self._target - others_least - 1)",
        generator="miscounted",
        task="count",
        samples=8,
    ),
    "two components swap their completions": on_grids(
        "solving/polynomials.py",
        "correlate(padded, left.counts)",
        "correlate(padded, left.counts[::-1])",
        generator="square",
        task="probabilities",
    ),
    "the subset sum forgets lower totals": on_grids(
        "solving/mine_total.py",
        "unknown = [(lowest, -1), (1, highest)]",
        "unknown = [(2, highest)]",
        generator="square",
        backend="auto",
        thresholds="low",
        samples=4,
    ),
    "the least total is out of reach": on_grids(
        "solving/diagram/__init__.py",
        "goal.most < low or",
        "goal.most <= low or",
        generator="miscounted",
        backend="auto",
        presolve=True,
        thresholds="low",
        samples=8,
    ),
}
ROUTER_AND_EXPORT = {
    "a routed board asserts nothing": fault(
        "reduction/routed/builder.py",
        "asserted=[] if free else roots",
        "asserted=[]",
        BOARDS,
        generator="factoring",
        layout="routed",
    ),
    "a routed board reads its inputs negated": fault(
        "reduction/routed/builder.py", "when=True", "when=False", BOARDS, generator="factoring", layout="routed"
    ),
    "a free routed board has an input for its output": fault(
        "reduction/routed/builder.py",
        "output=roots[0] if free",
        "output=sites.cell_of[2] if free",
        BOARDS,
        generator="factoring",
        layout="routed",
        outputs="free",
    ),
    "DIMACS loses a block of clauses": on_grids(
        "model/cnf.py", "for block in cnf.clauses:", "for block in cnf.clauses[1:]:", EXPORTS
    ),
    "OPB has lower bounds for equations": on_grids(
        "model/cnf.py", '"=" if self.is_equation', '">=" if self.is_equation', EXPORTS
    ),
    "an export calls Kaye's boards parsimonious": fault(
        "workflows/export.py", "int(built.has_one_solution_each)", "1", EXPORTS, generator="kcnf", layout="kaye"
    ),
}
CHECKERS = {
    "the checker accepts anything": in_checker("    mines = np.asarray(", "    return\n    mines = np.asarray("),
    "the checker ignores the total": in_checker("if board.mines is not None and", "if False and"),
    "the checker lets a flag be empty": in_checker(" | ((cells == FLAG) & ~here)", ""),
    "the checker allows too many mines": in_checker("(cells != touching)", "(cells > touching)"),
    "the checker stops after one band": in_checker(
        "in bands(board.rows, board.cols):", "in [*bands(board.rows, board.cols)][:1]:"
    ),
    "simulation finds nothing": fault(
        "verification/methods.py", "return found", "return 0", SELF_TEST, generator="played"
    ),
    "a trial's check raises": fault(
        "experiment/tasks.py",
        "    built = attempt.built",
        "    built = attempt.bilt",
        TRIAL_CRASHES,
        generator="played",
    ),
    "a trial's check segfaults": fault(
        "verification/references.py",
        "        if evidence := self.refutation_without_library():",
        '        if evidence := __import__("ctypes").string_at(0):',
        TRIAL_CRASHES,
        generator="pigeonhole",
    ),
    "the check of a board raises": fault(
        "verification/reductions.py",
        "witness.read_back !=",
        "witness.red_back !=",
        BUILD_CRASHES,
        generator="pigeonhole",
    ),
    "a column is misspelt": fault(
        "experiment/tasks.py",
        "row.answer, row.count =",
        "row.answer, row.cuont =",
        TRIAL_CRASHES,
        generator="played",
        task="count",
    ),
}
STORAGE = {
    "a shard loses its first row": fault(
        "records/writer.py",
        "self._append(table, arrow_table(table, rows))",
        "self._append(table, arrow_table(table, rows[1:]))",
        STORE,
        generator="played",
    ),
    "a shard holds its rows twice": fault(
        "records/writer.py",
        "self._pending[table] += rows",
        "self._pending[table] += 2 * rows",
        STORE,
        generator="played",
    ),
    "every stored row is verified": fault(
        "records/writer.py",
        "row.run_id = self.run_id",
        "row.run_id, row.verified = self.run_id, True",
        STORE,
        generator="played",
    ),
    "a batch leaves out a trial": fault(
        "experiment/dispatch.py",
        "            batch.append(job)\n",
        "            batch.append(job._replace(trials=job.trials[1:]))\n",
        STORE,
        generator="played",
    ),
}


def in_play(module, old, new, caught_by=ANSWERS, player="safest", samples=1):
    return fault(module, old, new, caught_by, samples, generator="games", task="play", player=player)


GAMES = {
    "the total decides a cell too early": in_play(
        "solving/play/engine.py", "if used.spare_chance == 0 or", "if used.spare_chance < 0.1 or"
    ),
    "a player overlooks the total": in_play(
        "solving/play/engine.py",
        "if not (needs_chances or _total_may_decide(grid, frontier))",
        "if True",
        player="certain",
        samples=8,  # the referee looks for missed cells only in the first game of a batch
    ),
    "a game is won a cell early": in_play("solving/play/engine.py", "    while safe_left:", "    while safe_left > 1:"),
    "the referee believes every claim": in_play(
        "verification/referee.py", "cell in self._settled or self._search(cell)", "True", SELF_TEST
    ),
}
CATALOGUE = GAMES | GENERATORS | TILES | FLOOR_PLAN | ENCODERS | PRESOLVE | COUNTING | CHECKERS | STORAGE
CATALOGUE |= DEFAULT_METHOD | FLOATING_POINT_AND_GANAK | TOTALS | ROUTER_AND_EXPORT
