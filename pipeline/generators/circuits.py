"""Random circuits."""

from random import Random
from typing import Annotated, Literal

from pipeline.core.plugins import Count, Extent, Range, Share, requires
from pipeline.generators.instance import Instance
from pipeline.generators.limits import limited_operands, limited_signals
from pipeline.model.circuit import Builder, Circuit, from_clauses


def _builder(variables: int) -> Builder:
    return Builder(f"x{number}" for number in range(1, variables + 1))


@limited_signals(lambda variables, literals: variables + 1.5 * literals)
def tree(
    seed: int,
    *,
    variables: Count = 5,
    literals: Extent = 12,
    shape: Literal["balanced", "skewed", "random"] = "random",
) -> Instance[Circuit]:
    """A formula of two-input ANDs and ORs with exactly `literals` leaves; any edge may be negated."""
    random, builder = Random(seed), _builder(variables)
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


@requires(lambda gates, outputs: outputs <= gates, "there must be a gate for each output")
@limited_operands(lambda gates, max_fanin: gates * (2 + max_fanin) / 2)
@limited_signals(lambda variables, gates: variables + 1.7 * gates)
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
    random, builder = Random(seed), _builder(variables)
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


@requires(lambda variables, k: k <= variables, "a clause needs k different variables")
@limited_operands(lambda variables, ratio, k: variables * ratio * k)
@limited_signals(lambda variables, ratio: variables * (2 + ratio))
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
