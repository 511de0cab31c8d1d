"""Slow, plain answers to check the product against. They share no logic with it."""

from itertools import combinations, product

import numpy as np
from pysat.solvers import Solver

from pipeline import Board, Circuit, HyperbolicBoard

SYMBOLS = {"?": Board.COVERED, "H": Board.COVERED, "F": Board.FLAG, **{str(n): n for n in range(9)}}


def board(text, mines=None):
    return Board([[SYMBOLS[symbol] for symbol in row] for row in text.split()], mines)


def _around(row, col, rows, cols):
    cells = product(range(max(row - 1, 0), min(row + 2, rows)), range(max(col - 1, 0), min(col + 2, cols)))
    return [cell for cell in cells if cell != (row, col)]


_STEPS = [step for step in product((-1, 0, 1), repeat=2) if step != (0, 0)]


def equations(position):
    """For each clue, the covered cells around it and the mines that they must hold."""
    clues = np.argwhere(position.cells >= 0).tolist()
    covered = {(row, col): [] for row, col in clues}
    needs = dict(zip(covered, position.cells[position.cells >= 0].tolist(), strict=True))
    # From the side of the other cells, since a circuit's board is nearly all clues.
    for row, col in np.argwhere(position.cells < 0).tolist():
        if isinstance(position, HyperbolicBoard):
            around = [(0, tile) for tile in position.neighbours[col].tolist()]
        else:
            around = [(row + down, col + right) for down, right in _STEPS]
        is_flag = position.cells[row, col] == Board.FLAG
        for clue in filter(needs.__contains__, around):
            if is_flag:
                needs[clue] -= 1
            else:
                covered[clue].append((row, col))
    return zip(covered.values(), needs.values(), strict=True)


def covered_cells(position):
    return [tuple(cell) for cell in np.argwhere(position.cells == Board.COVERED).tolist()]


def brute_solutions(position):
    """Every set of covered cells that can be the mines, by trying them all."""
    covered = covered_cells(position)
    table = np.arange(2 ** len(covered))  # a bit for each cell
    rules = list(equations(position))
    if position.mines is not None:
        rules.append((covered, position.mines - int((position.cells == Board.FLAG).sum())))
    for cells, need in rules:
        table = table[np.bitwise_count(table & sum(1 << covered.index(cell) for cell in cells)) == need]
    return [frozenset(cell for bit, cell in enumerate(covered) if mines >> bit & 1) for mines in table.tolist()]


def _add_clues(solver, position):
    """Return each covered cell's variable, or None if some clue cannot be met."""
    number = {cell: index for index, cell in enumerate(covered_cells(position), 1)}
    for variable in number.values():
        solver.add_clause([variable, -variable])
    for cells, need in equations(position):
        if not 0 <= need <= len(cells):
            return None
        if cells:
            variables = [number[cell] for cell in cells]
            solver.append_formula(combinations([-v for v in variables], need + 1))
            solver.append_formula(combinations(variables, len(cells) - need + 1))
    return number


def sat_certain_cells(position):
    """Whether each certain cell of a consistent board is a mine, ignoring the total, and each model's total."""
    with Solver(name="minisat22") as solver:
        number = _add_clues(solver, position)
        seen, totals, certain = set(), set(), {}
        for cell, variable in number.items():
            for literal in (variable, -variable):
                if literal not in seen and solver.solve([literal]):
                    seen.update(model := solver.get_model())
                    totals.add(sum(one > 0 for one in model))
                elif literal not in seen:
                    certain[cell] = literal < 0
    return certain, totals


def sat_solutions(position):
    """The same as `brute_solutions` for large boards with few solutions, by blocking clauses. Ignores the total."""
    found = []
    with Solver(name="minisat22") as solver:
        if (number := _add_clues(solver, position)) is None:
            return []
        while solver.solve():
            model = solver.get_model()[: len(number)]
            model += [-v for v in range(len(model) + 1, len(number) + 1)]
            found.append(frozenset(cell for cell, index in number.items() if model[index - 1] > 0))
            if not model:
                break
            solver.add_clause([-literal for literal in model])
    return found


def placement(position, mines):
    grid = position.cells == Board.FLAG
    for cell in mines:
        grid[cell] = True
    return grid


def signals(circuit, bits):
    values = list(bits)
    for op, args in circuit.gates:
        ones = sum(values[arg] for arg in args)
        values.append({"and": ones == len(args), "or": ones > 0, "not": ones == 0, "xor": ones % 2 == 1}[op])
    return values


def outputs(circuit, bits):
    values = signals(circuit, bits)
    return {name: bool(values[signal]) for name, signal in circuit.outputs.items()}


def assignments(circuit):
    return list(product((False, True), repeat=len(circuit.inputs)))


def truth_table(circuit):
    return [tuple(outputs(circuit, bits).values()) for bits in assignments(circuit)]


def models(circuit):
    return [bits for bits in assignments(circuit) if all(outputs(circuit, bits).values())]


def random_circuit(random, max_inputs=4, max_gates=6):
    """Anything goes: constants, repeated operands, shared and dead gates, inputs as outputs."""
    inputs, gates = random.randint(0, max_inputs), []
    for signal in range(inputs, inputs + random.randint(not inputs, max_gates)):
        op = random.choice(["and", "or", "xor", "not"] if signal else ["and", "or"])
        arity = 1 if op == "not" else random.choice([0, 1, 2, 2, 2, 2, 3, 3, 4]) if signal else 0
        gates.append((op, [random.randrange(signal) for _ in range(arity)]))
    last = inputs + len(gates) - 1
    extra = {"extra": random.randint(0, last)} if random.random() < 0.3 else {}
    return Circuit([f"i{i}" for i in range(inputs)], gates, {"out": last, **extra})


def random_inference_case(random):
    """A random circuit, a CNF with empty, repeated and tautological clauses, or a miter."""
    kind, circuit = random.randrange(4), random_circuit(random, 5, 9)
    if kind == 0:
        size = random.randint(1, 4)
        widths = random.choices(range(5), [1, 12, 20, 20, 5], k=random.randint(0, 9))
        clauses = [("or", random.choices(range(2 * size), k=width)) for width in widths]
        gates = [*(("not", [signal]) for signal in range(size)), *clauses]
        gates.append(("and", range(2 * size, size + len(gates))))
        return Circuit("abcd"[:size], gates, {"out": size + len(gates) - 1})
    if kind == 1:  # against a copy, in which one gate may differ
        first, size = len(circuit.inputs), len(circuit.gates)
        copy = [(op, [arg + size * (arg >= first) for arg in args]) for op, args in circuit.gates]
        if copy and random.random() < 0.5:
            op, args = copy[changed := random.randrange(size)]
            copy[changed] = {"and": "or", "or": "and", "xor": "or"}.get(op, op), args
        last = first + size - 1
        gates = [*circuit.gates, *copy, ("xor", [last, last + size])]
        return Circuit(circuit.inputs, gates, {"differ": first + 2 * size})
    return circuit


def is_sound_for_inference(reduction, is_satisfiable):
    """If every model that was seen has the board's total, the same cells are certain with the total and without it."""
    board = reduction.board
    certain, totals = sat_certain_cells(board)
    is_right = not certain if is_satisfiable else certain.get(tuple(reduction.output_cell)) is False
    return is_right and totals == {board.mines - board.num_flags}


def random_board(random, max_covered=13):
    """Small positions with flags; about half have a total, and some a wrong clue or total."""
    rows, cols, density = random.randint(1, 5), random.randint(1, 7), random.uniform(0.1, 0.6)
    cells = list(product(range(rows), range(cols)))
    mines = {cell for cell in cells if random.random() < density}
    grid = np.full((rows, cols), Board.FLAG)
    for cell in set(cells) - mines:
        grid[cell] = len(mines.intersection(_around(*cell, rows, cols)))
    for cell in random.sample(cells, min(len(cells), max_covered) * random.choice([0, 1, 2, 3, 3, 3]) // 3):
        grid[cell] = Board.COVERED
    if random.random() < 0.25 and grid[cell := random.choice(cells)] >= 0:
        grid[cell] = min(8, abs(grid[cell] + random.choice([-1, 1])))
    return Board(grid, abs(len(mines) + random.choice([0, 0, 0, 1, -1, 3])) if random.random() < 0.5 else None)
