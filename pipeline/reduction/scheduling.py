"""A network as a list of steps, each one OR along a band.

XORs are spelt out in ORs, and equal ORs are made once. An OR that only one other reads is merged into it, which saves
a track and a band; one that would keep too many gates live together is cut into a chain.

Invariant: a step reads each signal at most once, since a track crosses its band only once, and comes after the steps
that make its operands. Every input belongs to some step, so that it has a cell on the board.

(x1 OR x2) AND NOT x3, asserted, falls apart into two clauses, and nothing reads x4:

>>> network = Network(num_inputs=4)
>>> x1, x2, x3 = map(literal_of, (1, 2, 3))
>>> goal = network.all_of([network.any_of([x1, x2]), negation(x3)])
>>> _, steps = steps_of(network, goal, free=False)
>>> steps == [Step((), result=4), Step((x1, x2), result=None), Step((negation(x3),), result=None)]
True
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.model.logic import FALSE, TRUE, is_negated, literal_of, negation, variable_of
from pipeline.model.network import Network
from pipeline.reduction.plan import Remains, ors_in

_MAX_GATE_OPERANDS = 12  # they are all live together, unless they are inputs anyway
_OPERANDS_PER_LINK = 2  # what each link of a chain adds to the OR so far


@dataclass(slots=True, unsafe_hash=True)
class Step:
    """The OR of the literals `operands` becomes signal `result`, or is asserted if that is None.

    With no operands, `result` is an input that nothing reads. A step is never changed. The other fields follow from
    these two, and are stored because placing a circuit asks for them many times.
    """

    operands: tuple[int, ...]
    result: int | None
    reads: tuple[int, ...] = field(init=False, repr=False, compare=False)  # the operands' signals
    signals: tuple[int, ...] = field(init=False, repr=False, compare=False)  # those and the result
    needs: tuple[int, ...] = field(init=False, repr=False, compare=False)  # its signals but the one that it makes
    makes: int | None = field(init=False, repr=False, compare=False)  # the result, unless that is an input

    def __post_init__(self) -> None:
        self.reads = tuple(map(variable_of, self.operands))
        self.signals = self.reads if self.result is None else (*self.reads, self.result)
        self.needs = self.reads if self.operands else self.signals
        self.makes = self.result if self.operands else None


def steps_of(network: Network, goal: int, free: bool) -> tuple[Network, list[Step]]:
    """The steps in the circuit's own order, and the network that their signals belong to.

    If `free`, the last step's result is the goal. The constant, if it is read, is an input that a step pins.
    """
    network, goal = _only_ors(network, goal)
    clauses = [(goal,)] if free else network.asserted_clauses(goal)
    merger = _Merger(network, roots=[literal for clause in clauses for literal in clause])
    if free:
        # The goal is copied alone, so that the centre of its turn is the output cell.
        last = [Step((goal,), variable_of(network.add("or", [goal])))]
    else:
        last = [Step(merger.merged(clause or (FALSE,)), None) for clause in clauses]
    gates = [Step(operands, signal) for signal, operands in merger.gates.items()]
    steps = [link for step in gates + last for link in _chained(network, step)]

    read = {signal for step in steps for signal in step.reads}
    pin_constant = [Step((TRUE,), None)] if variable_of(TRUE) in read else []
    unread_inputs = [Step((), signal) for signal in network.inputs if signal not in read]
    return network, pin_constant + unread_inputs + steps


def remains_of(steps: list[Step], free: bool) -> Remains:
    """Asserted clauses count as joined by ANDs. They are settled if none is left, or two of them are x and NOT x."""
    clauses = [steps[-1].operands] if free else [step.operands for step in steps if step.result is None]
    units = {clause[0] for clause in clauses if len(clause) == 1}
    clauses = [clause for clause in clauses if clause != (TRUE,)]
    ors = ors_in(("or", step.operands) for step in steps) + max(0, len(clauses) - 1)
    if FALSE in units or not units.isdisjoint(map(negation, units)):
        return Remains(ors, False)
    return Remains(ors, None if clauses else True)


def _only_ors(network: Network, goal: int) -> tuple[Network, int]:
    """The same goal in a network of ORs, each over distinct signals and made once."""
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


class _Merger:
    """Holds in `gates` the operands of each OR that `roots` depend on, and that no other has taken in."""

    def __init__(self, network: Network, roots: Sequence[int]) -> None:
        self._uses = network.fanouts(roots)
        numbered = enumerate(network.gates, network.first_gate)
        self.gates = {signal: args for signal, (_, args) in numbered if self._uses[signal]}
        for signal in list(self.gates):
            self.gates[signal] = self.merged(self.gates[signal])

    def merged(self, operands: tuple[int, ...]) -> tuple[int, ...]:
        """The operands, with each OR that nothing else reads replaced by its own, where they fit."""
        joined = dict.fromkeys(operands)
        for literal in operands:
            signal = variable_of(literal)
            if signal not in self.gates or self._uses[signal] > 1 or is_negated(literal):
                continue
            inner = self.gates[signal]
            fits = len(joined) - 1 + len(inner) <= _MAX_GATE_OPERANDS
            if fits and not any(other in joined or negation(other) in joined for other in inner):
                del joined[literal], self.gates[signal]
                joined |= dict.fromkeys(inner)
        return tuple(joined)


def _chained(network: Network, step: Step) -> Iterator[Step]:
    """The step itself or, if it reads too many gates, a chain of short ones whose links are added to `network`."""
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


# Orders of the steps in which few signals are live at once, since each live signal takes a track.
#
# A signal is live from its first step to its last, both included.
#
# Invariant: in every order here, a step comes after the steps that make its operands.
#
# Two gates, each asserted. It is better to assert the first before the second is made:
#
# >>> from pipeline.model.logic import literal_of
# >>> make_5, make_6 = Step((literal_of(1), literal_of(2)), 5), Step((literal_of(3), literal_of(4)), 6)
# >>> assert_5, assert_6 = Step((literal_of(5),), None), Step((literal_of(6),), None)
# >>> steps = [make_5, make_6, assert_5, assert_6]
# >>> [best] = orders(steps)
# >>> best == [make_5, assert_5, make_6, assert_6], most_live(steps), most_live(best)
# (True, 4, 3)


def orders(steps: list[Step]) -> list[list[Step]]:
    """The circuit's order and two depth-first ones, those with the fewest live signals first."""
    plain = (steps, _depth_first(steps, deepest_first=False), _depth_first(steps, deepest_first=True))
    distinct = {tuple(order): order for order in map(_eager, plain)}
    return sorted(distinct.values(), key=most_live)


def most_live(order: list[Step]) -> int:
    """The greatest number of signals that are live at one step."""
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
    """Each step just after those that make its operands, which go from first to last or the deepest first."""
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


def _eager(order: list[Step]) -> list[Step]:
    """The same, except that a step goes as soon as it can if that leaves no more signals live than before."""
    readers: dict[int, list[int]] = {}  # steps go by their number in `order`
    for number, step in enumerate(order):
        for signal in step.reads:
            readers.setdefault(signal, []).append(number)
    reads_left = {signal: len(numbers) for signal, numbers in readers.items()}
    operands_missing = [len(step.operands) for step in order]
    started: set[int] = set()
    done = [False] * len(order)

    def costs_no_track(step: Step) -> bool:
        """It has no result, or is the last to read some operand."""
        return step.result is None or any(reads_left[signal] <= 1 for signal in step.reads)

    eager = []
    for due in range(len(order)):
        candidates = [due]
        while candidates:
            number = candidates.pop()
            step = order[number]
            if done[number]:
                continue
            if number != due and (operands_missing[number] or not costs_no_track(step)):
                continue
            done[number] = True
            eager.append(step)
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
    return eager
