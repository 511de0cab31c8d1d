"""Turns a network into a list of steps, and orders the steps. The compact and Kaye layouts both start from these.

A *step* is one OR of literals, whose result is either a new signal or asserted. XORs are expanded into ORs, and equal
ORs are built once. An OR that only one other OR reads is merged into that one, which saves a signal and a step. An OR
that would keep too many gates live at once is split into a chain.

A signal is *live* from its first step to its last, both included. Each live signal takes up room on the board, so
`candidate_orders` looks for orders in which few are live at once.

Invariant: a step reads each signal at most once, and in every order it comes after the steps that make its operands.
Every input belongs to some step, so that it gets a cell on the board.

(x1 OR x2) AND NOT x3, asserted, splits into two clauses, and nothing reads x4:

>>> network = Network(num_inputs=4)
>>> x1, x2, x3 = map(literal_of, (1, 2, 3))
>>> goal = network.all_of([network.any_of([x1, x2]), negation(x3)])
>>> _, steps = build_steps(network, goal, free=False)
>>> steps == [Step((), result=4), Step((x1, x2), result=None), Step((negation(x3),), result=None)]
True
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.model.logic import FALSE, TRUE, is_negated, literal_of, negation, variable_of
from pipeline.model.network import Network
from pipeline.reduction.plan import RemainingLogic

_MAX_GATE_OPERANDS = 12  # the gates that a step reads are all live at once
_OPERANDS_PER_LINK = 2  # how many operands each link of a chain adds to the OR so far


@dataclass(slots=True, unsafe_hash=True)
class Step:
    """The OR of the literals `operands` becomes signal `result`, or is asserted if that is None.

    With no operands, `result` is an input that nothing reads. A step is never changed. The other fields are derived
    from these two, and are stored because placement uses them many times.
    """

    operands: tuple[int, ...]
    result: int | None
    reads: tuple[int, ...] = field(init=False, repr=False, compare=False)  # the signals of the operands
    signals: tuple[int, ...] = field(init=False, repr=False, compare=False)  # `reads` and the result
    needs: tuple[int, ...] = field(init=False, repr=False, compare=False)  # `signals` without `makes`
    makes: int | None = field(init=False, repr=False, compare=False)  # the result, unless that is an input

    def __post_init__(self) -> None:
        self.reads = tuple(map(variable_of, self.operands))
        self.signals = self.reads if self.result is None else (*self.reads, self.result)
        self.needs = self.reads if self.operands else self.signals
        self.makes = self.result if self.operands else None


def build_steps(network: Network, goal: int, free: bool) -> tuple[Network, list[Step]]:
    """Return a new network of ORs, and steps over its signals in the circuit's own order.

    If `free`, the last step's result is the goal. If the constant is read, it is treated as an asserted input.
    """
    network, goal = _expand_to_ors(network, goal)
    clauses = [(goal,)] if free else network.asserted_clauses(goal)
    merger = _OrMerger(network, roots=[literal for clause in clauses for literal in clause])
    if free:
        # The goal is copied by a step of its own. On a compact board, the centre of that step's turn is the output.
        last = [Step((goal,), variable_of(network.add("or", [goal])))]
    else:
        last = [Step(merger.merge(clause or (FALSE,)), None) for clause in clauses]
    gates = [Step(operands, signal) for signal, operands in merger.gates.items()]
    steps = [link for step in gates + last for link in _split_into_chain(network, step)]

    read = {signal for step in steps for signal in step.reads}
    assert_constant = [Step((TRUE,), None)] if variable_of(TRUE) in read else []
    unread_inputs = [Step((), signal) for signal in network.inputs if signal not in read]
    return network, assert_constant + unread_inputs + steps


def measure_steps(steps: list[Step], free: bool) -> RemainingLogic:
    """Return how much logic the result of `build_steps` contains."""
    clauses = [steps[-1].operands] if free else [step.operands for step in steps if step.result is None]
    return RemainingLogic.of((("or", step.operands) for step in steps), clauses)


def _expand_to_ors(network: Network, goal: int) -> tuple[Network, int]:
    """Return the same goal in a network that has only ORs, each over distinct signals and each built once."""
    ors = Network(network.num_inputs)
    made: dict[frozenset[int], int] = {}

    def any_of(literals: Sequence[int]) -> int:
        key = frozenset(literals)
        if key not in made:
            has_opposites = not key.isdisjoint(map(negation, key))
            made[key] = TRUE if has_opposites else ors.any_of(list(dict.fromkeys(literals)))
        return made[key]

    uses = network.fanouts([goal])
    translated = list(range(literal_of(network.first_gate)))  # by literal; the constants and inputs stay as they are
    for signal, (op, args) in enumerate(network.gates, network.first_gate):
        operands = [translated[arg] for arg in args] if uses[signal] else []
        if op == "xor" and operands:
            a, b = operands
            only_b = negation(any_of([a, negation(b)]))
            only_a = negation(any_of([negation(a), b]))
            operands = [only_b, only_a]
        value = any_of(operands)
        translated += (value, negation(value))
    if network._lineage is not None:
        kept = (signal for signal in range(1, network.num_signals) if uses[signal] or signal in network.inputs)
        ors._lineage = network._lineage.translated((signal, translated[literal_of(signal)]) for signal in kept)
    return ors, translated[goal]


class _OrMerger:
    """Merges each OR into its only reader. `gates` has the operands of the ORs that remain and that `roots` need."""

    def __init__(self, network: Network, roots: Sequence[int]) -> None:
        self._uses = network.fanouts(roots)
        numbered = enumerate(network.gates, network.first_gate)
        self.gates = {signal: args for signal, (_, args) in numbered if self._uses[signal]}
        for signal in list(self.gates):
            self.gates[signal] = self.merge(self.gates[signal])

    def merge(self, operands: tuple[int, ...]) -> tuple[int, ...]:
        """Return the operands, with each OR that nothing else reads replaced by its own operands if they fit."""
        merged = dict.fromkeys(operands)
        for literal in operands:
            signal = variable_of(literal)
            if signal not in self.gates or self._uses[signal] > 1 or is_negated(literal):
                continue
            inner = self.gates[signal]
            fits = len(merged) - 1 + len(inner) <= _MAX_GATE_OPERANDS
            if fits and not any(other in merged or negation(other) in merged for other in inner):
                del merged[literal], self.gates[signal]
                merged |= dict.fromkeys(inner)
        return tuple(merged)


def _split_into_chain(network: Network, step: Step) -> Iterator[Step]:
    """Yield the step itself or, if it reads too many gates, a chain of short steps. The links join `network`."""
    first_gate = network.first_gate
    if sum(signal >= first_gate for signal in step.reads) <= _MAX_GATE_OPERANDS:
        yield step
        return
    so_far, *rest = sorted(step.operands)
    *links, last = (rest[start : start + _OPERANDS_PER_LINK] for start in range(0, len(rest), _OPERANDS_PER_LINK))
    for link in links:
        operands = (so_far, *link)
        so_far = network.add("or", operands)
        yield Step(operands, variable_of(so_far))
    yield Step((so_far, *last), step.result)


def candidate_orders(steps: list[Step]) -> list[list[Step]]:
    """Return orders based on the circuit's own and on two depth-first ones, those with the fewest live signals first.

    Of two asserted gates, it is better to assert the first before the second is made:

    >>> make_5, make_6 = Step((literal_of(1), literal_of(2)), 5), Step((literal_of(3), literal_of(4)), 6)
    >>> assert_5, assert_6 = Step((literal_of(5),), None), Step((literal_of(6),), None)
    >>> steps = [make_5, make_6, assert_5, assert_6]
    >>> [best] = candidate_orders(steps)
    >>> best == [make_5, assert_5, make_6, assert_6], max_live(steps), max_live(best)
    (True, 4, 3)
    """
    plain = (steps, _depth_first(steps, deepest_first=False), _depth_first(steps, deepest_first=True))
    distinct = {tuple(order): order for order in map(_hoist_cheap_steps, plain)}
    return sorted(distinct.values(), key=max_live)


def max_live(order: list[Step]) -> int:
    """Return the greatest number of signals that are live at one step."""
    steps_left = Counter(signal for step in order for signal in step.signals)
    live: set[int] = set()
    most = 0
    for step in order:
        live.update(step.signals)
        most = max(most, len(live))
        for signal in step.signals:
            steps_left[signal] -= 1
            if not steps_left[signal]:
                live.remove(signal)
    return most


def _depth_first(steps: list[Step], deepest_first: bool) -> list[Step]:
    """Put each step right after the steps that make its operands. Those go in operand order, or deepest first."""
    maker = {step.makes: step for step in steps if step.makes is not None}
    depth: dict[int | None, int] = {}
    for step in steps:
        depth[step.result] = 1 + max((depth.get(signal, 0) for signal in step.reads), default=0)
    read = {signal for step in steps for signal in step.reads}

    order = []
    visited: set[int | None] = set()
    stack = [(step, False) for step in reversed(steps) if step.result not in read]
    while stack:
        step, operands_made = stack.pop()
        if operands_made:
            order.append(step)
        elif step.result is None or step.result not in visited:
            visited.add(step.result)
            makers = [maker[signal] for signal in reversed(step.reads) if signal in maker]
            if deepest_first:
                makers.sort(key=lambda inner: depth[inner.result])
            stack.append((step, True))
            stack += [(inner, False) for inner in makers]
    return order


def _hoist_cheap_steps(order: list[Step]) -> list[Step]:
    """Move a step up to the point where its operands exist, if that does not raise the number of live signals."""
    readers: dict[int, list[int]] = {}  # by signal, the positions in `order` of the steps that read it
    for number, step in enumerate(order):
        for signal in step.reads:
            readers.setdefault(signal, []).append(number)
    reads_left = {signal: len(numbers) for signal, numbers in readers.items()}
    operands_missing = [len(step.operands) for step in order]
    started: set[int] = set()
    done = [False] * len(order)

    def is_cheap(step: Step) -> bool:
        """Return whether the step has no result, or is the last reader of some operand."""
        return step.result is None or any(reads_left[signal] <= 1 for signal in step.reads)

    hoisted = []
    for due in range(len(order)):
        candidates = [due]
        while candidates:
            number = candidates.pop()
            step = order[number]
            if done[number]:
                continue
            if number != due and (operands_missing[number] or not is_cheap(step)):
                continue
            done[number] = True
            hoisted.append(step)
            for signal in step.reads:
                reads_left[signal] -= 1
            # A signal's readers get another chance when it starts, and when only one of them is left.
            for signal in step.signals:
                waiting = readers.get(signal, [])
                if signal not in started:
                    started.add(signal)
                    for reader in waiting:
                        operands_missing[reader] -= 1
                    candidates += reversed(waiting)
                elif reads_left[signal] == 1:
                    candidates += reversed(waiting)
    return hoisted


def nearest(positions: Sequence[int], middle: int, each_side: int) -> Sequence[int]:
    """Return the entries of a sorted list that lie closest to `middle`: the few tracks or lanes worth trying."""
    index = bisect_left(positions, middle)
    return positions[max(0, index - each_side) : index + each_side]
