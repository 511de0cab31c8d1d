"""Orders of the steps in which few signals are live at once, since each live signal takes a track.

A signal is live from its first step to its last, both included.

Invariant: in every order here, a step comes after the steps that make its operands.

Two gates, each asserted. It is better to assert the first before the second is made:

>>> from pipeline.core.logic import literal_of
>>> make_5, make_6 = Step((literal_of(1), literal_of(2)), 5), Step((literal_of(3), literal_of(4)), 6)
>>> assert_5, assert_6 = Step((literal_of(5),), None), Step((literal_of(6),), None)
>>> steps = [make_5, make_6, assert_5, assert_6]
>>> [best] = orders(steps)
>>> best == [make_5, assert_5, make_6, assert_6], most_live(steps), most_live(best)
(True, 4, 3)
"""

from collections import Counter

from pipeline.reduction.steps import Step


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
