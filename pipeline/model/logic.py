"""Boolean logic on integers: literals and truth tables.

A literal is a variable or its negation. sweeplab numbers them as AIGER does: variables count from 1, 2v is variable v,
and 2v + 1 is its negation. Variable 0 is the constant false, so the literals 0 and 1 are `FALSE` and `TRUE`.

    literal    0      1     2    3     4    5
    means      false  true  x1   ~x1   x2   ~x2
    DIMACS                  1    -1    2    -2

SAT solvers and their files write the same variables with a sign instead. That form is always called DIMACS, and is
used only when talking to them. `Constraints` has columns from 0 and no literals: variable v is column v - 1.

Every function on literals takes either one literal or an array of them.

>>> literal = literal_of(2, negated=True)
>>> literal, variable_of(literal), is_negated(literal), negation(literal), column_of(literal)
(5, 2, 1, 4, 1)
"""

from collections.abc import Sequence
from functools import cache
from typing import Final, TypeVar

from pipeline.core.arrays import Bools, Ints

FALSE: Final = 0
TRUE: Final = 1

Numbers = TypeVar("Numbers", int, Ints)


def literal_of(variable: Numbers, negated: Numbers | Bools | int = 0) -> Numbers:
    return 2 * variable | negated  # type: ignore[return-value]


def variable_of(literal: Numbers) -> Numbers:
    return literal >> 1


def is_negated(literal: Numbers) -> Numbers:
    """Return 1 for a negated literal, and 0 otherwise."""
    return literal & 1


def negation(literal: Numbers) -> Numbers:
    return literal ^ 1


def negated_if(literal: Numbers, condition: Numbers | Bools | int) -> Numbers:
    """Negate the literal where `condition` is 1, and leave it where it is 0."""
    return literal ^ condition  # type: ignore[return-value]


def column_of(literal: Numbers) -> Numbers:
    """Return the index of the literal's variable in `Constraints`, or in an array of values."""
    return (literal >> 1) - 1


def sign_of(literal: Numbers) -> Numbers:
    """Return -1 for a negated literal, and 1 otherwise. A literal's value is `is_negated + sign_of * variable`."""
    return 1 - 2 * (literal & 1)


# Truth tables as Python integers, so that one `&` or `|` works on every assignment at once.
#
# An assignment of the variables 1 to `count` is a number whose bit v - 1 is variable v. Bit m of a table is the value
# of its function under the assignment m. So over two variables, x1 is 0b1010, x2 is 0b1100 and their OR is 0b1110.


TruthTable = int
Cube = tuple[int, ...]  # an AND of literals
SumOfProducts = Sequence[Cube]  # an OR of cubes


def true_table(count: int) -> TruthTable:
    """Return the table of the constant true over `count` variables."""
    return (1 << (1 << count)) - 1


def assignment_of(variable: int) -> int:
    """Return the assignment in which this variable alone is true."""
    return 1 << (variable - 1)


@cache
def variable_tables(count: int) -> tuple[TruthTable, ...]:
    """Return the tables of the variables 1 to `count`.

    >>> [bin(column) for column in variable_tables(2)]
    ['0b1010', '0b1100']
    """
    # A variable is false for a run of assignments, then true for as many, and so on.
    # Dividing all ones by 2^run + 1 leaves ones in the first, third, fifth... run.
    runs = map(assignment_of, range(1, count + 1))
    return tuple(true_table(count) // ((1 << run) + 1) << run for run in runs)


@cache
def literal_tables(count: int) -> tuple[TruthTable, ...]:
    """Return the table of each literal, the two constants included.

    >>> [f"{table:02b}" for table in literal_tables(1)]
    ['00', '11', '10', '01']
    """
    ones = true_table(count)
    return tuple(table for column in (0, *variable_tables(count)) for table in (column, column ^ ones))


def cofactors(table: TruthTable, variable: int, count: int) -> tuple[TruthTable, TruthTable]:
    """Return the function with a variable set to false, and set to true. Both use the bits where it is false.

    >>> [f"{half:04b}" for half in cofactors(0b1110, 1, 2)]
    ['0100', '0101']
    """
    where_true = table & variable_tables(count)[variable - 1]
    return table ^ where_true, where_true >> assignment_of(variable)


def cubes(table: TruthTable, count: int) -> SumOfProducts:
    """Return an irredundant sum of products for a table, by the Minato-Morreale recursion.

    >>> cubes(0b1110, 2)  # x2 OR x1
    [(4,), (2,)]
    """
    found, _ = _cover_between(table, table, count)
    return found


def _cover_between(needed: TruthTable, allowed: TruthTable, count: int) -> tuple[list[Cube], TruthTable]:
    """Return cubes that cover all of `needed` and nothing outside `allowed`, and the table of what they cover.

    The last variable splits each table in two: half 0, where it is false, and half 1. An assignment that only one
    half allows needs a cube that has this variable. The remaining ones are covered by cubes without it.
    """
    if not needed:
        return [], 0
    if allowed == true_table(count):
        return [()], allowed
    others = count - 1
    half, mask = 1 << others, true_table(others)
    needed0, needed1 = needed & mask, needed >> half
    allowed0, allowed1 = allowed & mask, allowed >> half
    cubes0, covered0 = _cover_between(needed0 & ~allowed1, allowed0, others)
    cubes1, covered1 = _cover_between(needed1 & ~allowed0, allowed1, others)
    remaining = (needed0 & ~covered0) | (needed1 & ~covered1)
    found, covered = _cover_between(remaining, allowed0 & allowed1, others)
    if cubes0 or cubes1:
        last = literal_of(count)
        found = [(*cube, negation(last)) for cube in cubes0] + [(*cube, last) for cube in cubes1] + found
    return found, (covered0 | covered) | (covered1 | covered) << half
