"""Circuit generators: random formulas and circuits, and structured families with known answers.

Published studies name a seed, so a change to the order in which a generator draws random numbers changes their
instances. `tests/test_generators.py` pins the output.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from math import isqrt, log2
from random import Random
from typing import Annotated, Literal

from pipeline.core.plugins import Count, Extent, Range, Share, Size, requires
from pipeline.generators import Instance, limit_operands, limit_signals
from pipeline.model.circuit import Builder, Circuit, from_clauses

# Random circuits


def _builder_with_inputs(variables: int) -> Builder:
    return Builder(f"x{number}" for number in range(1, variables + 1))


@limit_signals(lambda variables, literals: variables + 1.5 * literals)
def tree(
    seed: int,
    *,
    variables: Count = 5,
    literals: Extent = 12,
    shape: Literal["balanced", "skewed", "random"] = "random",
) -> Instance[Circuit]:
    """A formula of two-input ANDs and ORs with exactly `literals` leaves; any edge may be negated."""
    random, builder = Random(seed), _builder_with_inputs(variables)
    finished: list[int] = []
    pending = [literals]  # sizes of subtrees to build; 0 joins the last two that were finished
    while pending:
        size = pending.pop()
        if size > 1:
            left = {"balanced": size // 2, "skewed": size - 1}.get(shape) or random.randrange(1, size)
            pending += [0, size - left, left]
            continue
        if size == 1:
            signal = random.randrange(variables)
        else:
            right = finished.pop()
            signal = builder.gate(random.choice(("and", "or")), (finished.pop(), right))
        finished.append(builder.negate(signal, random.getrandbits(1)))
    return Instance(builder.finish({"out": finished[0]}))


@requires(lambda gates, outputs: outputs <= gates, "gates must be at least as large as outputs")
@limit_operands(lambda gates, max_fanin: gates * (2 + max_fanin) / 2)
@limit_signals(lambda variables, gates: variables + 1.7 * gates)
def dag(
    seed: int,
    *,
    variables: Count = 5,
    gates: Extent = 10,
    outputs: Count = 1,
    max_fanin: Annotated[int, Range(2)] = 3,
    xor_share: Share = 0.2,
) -> Instance[Circuit]:
    """A circuit with shared gates. Half the operands are signals that nothing has read yet."""
    random, builder = Random(seed), _builder_with_inputs(variables)
    signals, unread = list(range(variables)), list(range(variables))
    for _ in range(gates):
        args = []
        for _ in range(random.randint(2, max_fanin)):
            fresh = unread and random.getrandbits(1)
            signal = unread.pop(random.randrange(len(unread))) if fresh else random.choice(signals)
            args.append(builder.negate(signal, random.getrandbits(1)))
        op = "xor" if random.random() < xor_share else random.choice(("and", "or"))
        signals.append(builder.gate(op, args))
        unread.append(signals[-1])
    return Instance(builder.finish({f"out{i}": signal for i, signal in enumerate(signals[-outputs:], 1)}))


@requires(
    lambda variables, k: k <= variables, "k must not exceed variables, since a clause needs k different variables"
)
@limit_operands(lambda variables, ratio, k: variables * ratio * k)
@limit_signals(lambda variables, ratio: variables * (2 + ratio))
def kcnf(
    seed: int,
    *,
    variables: Extent = 20,
    ratio: Annotated[float, Range(0)] = 4.26,
    k: Count = 3,
    planted: bool = False,
) -> Instance[Circuit]:
    """A uniform random k-CNF of round(ratio * variables) clauses; if `planted`, all true under one assignment."""
    random = Random(seed)
    hidden = {number * random.choice((1, -1)) for number in range(1, variables + 1)}
    clauses: list[list[int]] = []
    while len(clauses) < round(ratio * variables):
        clause = [number * random.choice((1, -1)) for number in random.sample(range(1, variables + 1), k)]
        if not planted or hidden.intersection(clause):
            clauses.append(clause)
    return Instance(from_clauses(variables, clauses), True if planted else None)


# Structured families
#
# A miter asks for an input on which two circuits differ. Here both compute the same function, so the miter
# is unsatisfiable, unless `faulty` flips one output bit on one seeded input.


@limit_signals(lambda bits: 3 * bits)
def parity(seed: int, *, bits: Extent = 6, faulty: bool = False) -> Instance[Circuit]:
    """A miter of two XOR chains over the same inputs, the second in a seeded order."""
    builder = Builder(f"x{i}" for i in range(bits))
    first, second = (
        reduce(lambda a, b: builder.gate("xor", (a, b)), order)
        for order in (range(bits), Random(seed).sample(range(bits), bits))
    )
    return _miter(builder, [first], [second], seed, faulty)


@limit_signals(lambda bits: bits * (8 + 3 * log2(bits)))
def adder(seed: int, *, bits: Extent = 3, faulty: bool = False) -> Instance[Circuit]:
    """A miter of a ripple-carry adder and a parallel-prefix adder."""
    builder, a, b = _builder_with_two_words(bits)
    differ = [builder.gate("xor", pair) for pair in zip(a, b, strict=True)]
    carries, passes = [builder.gate("and", pair) for pair in zip(a, b, strict=True)], list(differ)
    for span in (1 << level for level in range((bits - 1).bit_length())):
        for i in range(bits - 1, span - 1, -1):
            carries[i] = builder.gate("or", (carries[i], builder.gate("and", (passes[i], carries[i - span]))))
            passes[i] = builder.gate("and", (passes[i], passes[i - span]))
    middle = [builder.gate("xor", pair) for pair in zip(differ[1:], carries, strict=False)]
    return _miter(builder, _add(builder, a, b), [differ[0], *middle, carries[-1]], seed, faulty)


@limit_signals(lambda bits: 12 * bits**2)
def multiplier(seed: int, *, bits: Extent = 2, faulty: bool = False) -> Instance[Circuit]:
    """A miter of a * b and b * a on an array multiplier."""
    builder, a, b = _builder_with_two_words(bits)
    return _miter(builder, _multiply(builder, a, b), _multiply(builder, b, a), seed, faulty)


@limit_signals(lambda number, bits: 3 * (number.bit_length() if number else bits) ** 2)
def factoring(
    seed: int, *, number: Annotated[int, Range(2), Size] | None = None, bits: Annotated[int, Range(2), Size] = 10
) -> Instance[Circuit]:
    """a * b = `number` with neither factor 1, on an array multiplier. By default, a seeded odd number of `bits`."""
    number = number or Random(seed).getrandbits(bits) | 1 << bits - 1 | 1
    length = number.bit_length()
    short = (length + 1) // 2
    builder = Builder([*(f"a[{i}]" for i in range(short)), *(f"b[{i}]" for i in range(length - 1))])
    product = _multiply(builder, range(short, short + length - 1), range(short))
    product += [builder.constant(False)] * (length - len(product))
    matches = builder.gate("and", [builder.negate(bit, not number >> i & 1) for i, bit in enumerate(product)])
    composite = any(number % factor == 0 for factor in range(2, isqrt(number) + 1)) if length <= 40 else None
    names = {f"product[{place}]": bit for place, bit in enumerate(product)}
    return Instance(replace(builder.finish({"factors": matches}), names=names), composite)


@limit_signals(lambda holes: holes**2 * (holes + 4) / 2)
def pigeonhole(seed: int, *, holes: Extent = 3, spare_pigeon: bool = True) -> Instance[Circuit]:
    """Each pigeon has a hole to itself: unsatisfiable exactly when there is one pigeon more than holes."""
    seats = [[pigeon * holes + hole + 1 for hole in range(holes)] for pigeon in range(holes + spare_pigeon)]
    alone = [[-a, -b] for hole in zip(*seats, strict=True) for a, b in combinations(hole, 2)]
    clauses = seats + alone
    Random(seed).shuffle(clauses)
    return Instance(from_clauses(len(seats) * holes, clauses), not spare_pigeon)


def _builder_with_two_words(bits: int) -> tuple[Builder, range, range]:
    """Return a builder whose inputs are the words a and b, and the signals of each word."""
    return Builder(f"{word}{i}" for word in "ab" for i in range(bits)), range(bits), range(bits, 2 * bits)


def _add(builder: Builder, a: Sequence[int], b: Sequence[int]) -> list[int]:
    """Build a ripple-carry adder. A word is a list of signals, lowest bit first."""
    digits: list[int] = []
    carry: list[int] = []
    for place in range(max(len(a), len(b))):
        addends = [*a[place : place + 1], *b[place : place + 1], *carry]
        digits.append(builder.gate("xor", addends))
        pairs = [builder.gate("and", pair) for pair in combinations(addends, 2)]
        carry = [builder.gate("or", pairs)] if pairs else []
    return digits + carry


def _multiply(builder: Builder, a: Sequence[int], b: Sequence[int]) -> list[int]:
    """Build an array multiplier, and return the bits of the product."""
    product: list[int] = []
    for place, digit in enumerate(b):
        row = [builder.gate("and", (digit, bit)) for bit in a]
        product[place:] = _add(builder, product[place:], row)
    return product


def _miter(builder: Builder, first: list[int], second: list[int], seed: int, faulty: bool) -> Instance[Circuit]:
    """Finish a circuit that is true where two words differ. `faulty` flips one bit of the second on one input."""
    if faulty:
        random = Random(seed)
        pattern = [builder.negate(signal, random.getrandbits(1)) for signal in range(len(builder.inputs))]
        place = random.randrange(len(second))
        second[place] = builder.gate("xor", (second[place], builder.gate("and", pattern)))
    differences = [builder.gate("xor", pair) for pair in zip(first, second, strict=True)]
    return Instance(builder.finish({"differ": builder.gate("or", differences)}), faulty)
