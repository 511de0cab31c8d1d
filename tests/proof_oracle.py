"""The direct encoding and a strict proof checker, written plainly. They share nothing with the product or dratify."""

from collections import Counter, defaultdict
from itertools import combinations

import oracles


def direct_clauses(board):
    number = {cell: index for index, cell in enumerate(oracles.covered_cells(board), 1)}
    clauses = set()
    for cells, need in oracles.equations(board):
        variables = [number[cell] for cell in cells]
        if not 0 <= need <= len(cells):
            clauses.add(frozenset())
            continue
        clauses.update(map(frozenset, combinations([-v for v in variables], need + 1)))
        clauses.update(map(frozenset, combinations(variables, len(cells) - need + 1)))
    return clauses


def clause_in(words):
    *literals, end = map(int, words)
    assert end == 0 and 0 not in literals and len(set(literals)) == len(literals), words
    return frozenset(literals)


def read_cnf(folder):
    header, *lines = [line.split() for line in (folder / "board.cnf").read_text().splitlines() if line[0] != "c"]
    clauses = list(map(clause_in, lines))
    assert header[:2] == ["p", "cnf"] and int(header[3]) == len(clauses)
    assert all(abs(literal) <= int(header[2]) for clause in clauses for literal in clause)
    return clauses


def is_refutation(folder):
    return refutes(read_cnf(folder), (folder / "proof.drat").read_text(), deletes_only_what_is_there=True)


def refutes(clauses, proof, deletes_only_what_is_there=False):
    """Check a RUP proof strictly. Each lemma is propagated from scratch, and even a reason clause can be deleted."""
    copies = Counter(clauses)
    containing = defaultdict(set)
    short = set()

    def add(clause):
        for literal in clause:
            containing[literal].add(clause)
        if len(clause) < 2:
            short.add(clause)

    def conflicts(true):
        waiting = [*short, *(clause for literal in true for clause in containing[-literal])]
        for clause in waiting:
            if copies[clause] and true.isdisjoint(clause):
                free = [literal for literal in clause if -literal not in true]
                if not free:
                    return True
                if len(free) == 1:
                    true.add(free[0])
                    waiting += containing[-free[0]]
        return False

    for clause in copies:
        add(clause)
    for words in map(str.split, proof.splitlines()):
        if words[0] == "d":
            clause = clause_in(words[1:])
            assert copies[clause] or not deletes_only_what_is_there, f"{words} deletes a clause that is not there"
            copies[clause] = max(copies[clause] - 1, 0)
            continue
        clause = clause_in(words)
        if not any(-literal in clause for literal in clause) and not conflicts({-literal for literal in clause}):
            return False
        if not clause:
            return True
        copies[clause] += 1
        add(clause)
    return False
