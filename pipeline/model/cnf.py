"""Constraints in the forms that SAT and pseudo-Boolean solvers take: clauses, DIMACS text and OPB text.

Every row becomes a cardinality constraint on literals, where a weight of k repeats a literal k times. The clauses are
made once for each size and pair of bounds, as a template, and then filled in for all such rows at once.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations, islice, product
from math import comb
from typing import Literal, NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, clause_lines, groups
from pipeline.model.constraints import Constraints, row_sums

Encoding = Literal["direct", "seqcounter", "totalizer"]
_MAX_DIRECT_CLAUSES = 2000
_MAX_DIRECT_SIZE = 64
_MAX_UNARY_SIZE = 1000  # unary counters are quadratic in a row's length
_CHUNK = 10_000
_COUNT_BITS = 16  # the width of each of the fields size, low and high in a key
_LINES_AT_ONCE = 10_000


@dataclass
class Cnf:
    """A formula in conjunctive normal form. Variable v of the constraints is DIMACS variable v + 1.

    `clauses` has an array for each run of clauses of one length. `at_most` holds native cardinality constraints as
    pairs of an array and a bound: in each row of the array, at most that many literals are true.
    """

    variables: int
    clauses: list[Ints] = field(default_factory=list)
    at_most: list[tuple[Ints, int]] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, self.clauses)) + sum(len(rows) for rows, _ in self.at_most)

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        """Yield the clauses as tuples of Python integers, converting a chunk at a time to bound the memory."""
        for block in self.clauses:
            for start in range(0, len(block), _CHUNK):
                yield from zip(*block[start : start + _CHUNK].T.tolist(), strict=True)


def encode(system: Constraints, encoding: Literal[Encoding, "exact"] = "direct", *, native: bool = False) -> Cnf:
    """Encode the constraints as clauses. With `native`, rows of unit weights become at-most constraints instead."""
    cnf = Cnf(system.num_variables)
    copies = np.abs(system.weights)
    dimacs = np.repeat(((system.variables + 1) * np.sign(system.weights)).astype(np.int32), copies)
    size = row_sums(system, copies)
    negated = (size - row_sums(system, system.weights)) // 2
    low, high = np.maximum(system.low + negated, 0), np.minimum(system.high + negated, size)
    if (low > high).any():
        return Cnf(cnf.variables + 1, [np.array([[cnf.variables + 1], [-cnf.variables - 1]])])
    starts = np.cumsum(size) - size
    stays_native = (size == np.diff(system.starts)) & native
    for _, rows in groups(_shape_keys(size, low, high, stays_native)):
        length, least, most = (int(column[rows[0]]) for column in (size, low, high))
        inputs = dimacs[starts[rows, None] + np.arange(length)]
        if stays_native[rows[0]]:
            cnf.at_most += [(lits, k) for lits, k in ((inputs, most), (-inputs, length - least)) if k < length]
            continue
        shape = _cardinality_template(length, least, most, encoding)
        fresh = len(rows) * (shape.variables - length)
        auxiliary = np.arange(cnf.variables + 1, cnf.variables + fresh + 1, dtype=np.int32)
        cnf.variables += fresh
        table = np.hstack([inputs, auxiliary.reshape(len(rows), -1)])
        for block in shape.clauses:
            cnf.clauses.append((table[:, np.abs(block) - 1] * np.sign(block)).reshape(-1, block.shape[1]))
    return cnf


def _shape_keys(size: Ints, low: Ints, high: Ints, stays_native: Bools) -> Ints:
    """Pack each row's | size | low | high | native | into a key. The few rows too long for that get unique keys."""
    counts = (size << _COUNT_BITS | low) << _COUNT_BITS | high
    return np.where(size < 1 << _COUNT_BITS, counts << 1 | stays_native, -1 - np.arange(len(size)))


# Cardinality encodings


class _Template(NamedTuple):
    """Clauses over DIMACS literals, in one array for each length. Variables past the row's own are auxiliary."""

    clauses: list[Ints]
    variables: int


@lru_cache(maxsize=512)
def _cardinality_template(size: int, low: int, high: int, encoding: Literal[Encoding, "exact"]) -> _Template:
    """Encode "between `low` and `high` of the variables 1 to `size` are true".

    A row that is too long for the requested encoding, as a mine total can be, gets the next more compact one. `exact`
    uses direct clauses or else adders, whose auxiliary variables do not change the number of solutions.
    """
    inputs = list(range(1, size + 1))
    is_clause = (low, high) in ((1, size), (0, size - 1))
    if (
        is_clause
        or high == 0
        or low == size
        or (encoding in ("direct", "exact") and _fits_direct_encoding(size, low, high))
    ):
        too_many = combinations([-literal for literal in inputs], high + 1)
        return _make_template([*too_many, *combinations(inputs, size - low + 1)], size)
    if size > _MAX_UNARY_SIZE or encoding == "exact":
        return _adder(size, low, high)
    from pysat.card import CardEnc, EncType

    kind = EncType.seqcounter if encoding == "seqcounter" else EncType.totalizer
    clauses, top = [], size
    for literals, bound in ((inputs, high), ([-literal for literal in inputs], size - low)):
        if bound < size:
            part = CardEnc.atmost(literals, bound, top_id=top, encoding=kind)
            clauses += part.clauses
            top = max(top, part.nv)
    return _make_template(clauses, top)


def _fits_direct_encoding(size: int, low: int, high: int) -> bool:
    return size <= _MAX_DIRECT_SIZE and comb(size, high + 1) + comb(size, size - low + 1) <= _MAX_DIRECT_CLAUSES


def _make_template(clauses: Iterable[Sequence[int]], variables: int) -> _Template:
    by_length = defaultdict(list)
    for clause in clauses:
        by_length[len(clause)].append(clause)
    return _Template([np.array(group, np.int32) for group in by_length.values()], variables)


def _adder(size: int, low: int, high: int) -> _Template:
    """Sum the inputs with a tree of full adders, and compare the sum with both bounds. The size is linear in `size`."""
    clauses: list[Sequence[int]] = []
    top, bits = size, []
    column = deque(range(1, size + 1))
    while column:
        carries: deque[int] = deque()
        while len(column) > 1:
            addends = [column.popleft() for _ in range(min(3, len(column)))]
            digit, carry, top = top + 1, top + 2, top + 2
            for signs in product((1, -1), repeat=len(addends)):
                others = [sign * addend for sign, addend in zip(signs, addends, strict=True)]
                clauses.append([*others, digit if signs.count(-1) & 1 else -digit])
            clauses += [(-a, -b, carry) for a, b in combinations(addends, 2)]
            clauses += [(*rest, -carry) for rest in combinations(addends, len(addends) - 1)]
            column.append(digit)
            carries.append(carry)
        bits.append(column[0])
        column = carries
    # sum >= low is the same as NOT sum <= NOT low, bit by bit.
    for sign, bound in ((-1, high), (1, ~low)):
        for place in range(len(bits)):
            if not bound >> place & 1:
                above = [bits[i] for i in range(place + 1, len(bits)) if bound >> i & 1]
                clauses.append([sign * bit for bit in (bits[place], *above)])
    return _make_template(clauses, top)


# Text formats


def dimacs_text(cnf: Cnf, comments: Iterable[str] = ()) -> Iterator[bytes]:
    """Yield the text of a DIMACS file in pieces."""
    yield from encode_lines(f"c {comment}" for comment in comments)
    yield f"p cnf {cnf.variables} {len(cnf)}\n".encode()
    for block in cnf.clauses:
        yield from clause_lines(block)


class Relation(NamedTuple):
    """A row as OPB can state it: the weighted sum either equals `bound` or is at least `bound`."""

    variables: Sequence[int]
    weights: Sequence[int]
    is_equation: bool
    bound: int

    @property
    def sign(self) -> str:
        return "=" if self.is_equation else ">="


def to_relations(system: Constraints) -> list[Relation]:
    """Convert rows to relations. Solvers reject empty models and empty rows, so those get a dummy term or variable."""
    relations = []
    for variables, weights, low, high in system.rows():
        if not variables:
            relations += [] if low <= 0 <= high else [Relation([0], [1], True, 2)]
        elif low == high:
            relations.append(Relation(variables, weights, True, low))
        else:
            if low > sum(weight for weight in weights if weight < 0):
                relations.append(Relation(variables, weights, False, low))
            if high < sum(weight for weight in weights if weight > 0):
                relations.append(Relation(variables, [-weight for weight in weights], False, -high))
    return relations if system.num_variables else [*relations, Relation([0], [1], True, 0)]


def opb_text(
    variables: int, relations: Sequence[Relation], comments: Iterable[str] = (), short_header: bool = False
) -> Iterator[bytes]:
    """Yield the text of an OPB file, with the header of the 2024 competition or the `short_header` of earlier ones.

    `intsize` is the number of bits in the largest sum of the absolute values of a row's weights and bound.
    """

    def line(one: Relation) -> str:
        terms = "".join(f"{weight:+} x{v + 1} " for v, weight in zip(one.variables, one.weights, strict=True))
        return f"{terms}{one.sign} {one.bound} ;"

    header = f"* #variable= {max(1, variables)} #constraint= {len(relations)}"
    if not short_header:
        largest = max((sum(map(abs, one.weights)) + abs(one.bound) for one in relations), default=1)
        header += f" #equal= {sum(one.is_equation for one in relations)} intsize= {largest.bit_length()}"
    yield f"{header}\n".encode()
    yield from encode_lines(f"* {comment}" for comment in comments)
    yield from encode_lines(map(line, relations))


def encode_lines(lines: Iterable[str]) -> Iterator[bytes]:
    """Yield the lines as UTF-8 text, many at a time."""
    remaining = iter(lines)
    while chunk := list(islice(remaining, _LINES_AT_ONCE)):
        yield ("\n".join(chunk) + "\n").encode()
