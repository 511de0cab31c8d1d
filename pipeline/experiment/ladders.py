"""When a setup gives up on a series of growing instances: the rule behind `stop_after`.

A ladder belongs to one setup and one series, and has a rung for each size. A rung is passed once any of its trials has
finished, and has failed once all have ended in some other way. With `stop_after=2`:

    rung       0        1        2        3        4        5
    so far     passed   failed   passed   failed   open     -        0 to 4 are wanted; 5 waits for 4
    later      passed   failed   passed   failed   failed   -        5 and all above it are given up

Invariant: what is given up follows from the outcomes alone, and not from the order in which they came. So a run that
was interrupted, or has more workers, gives up at the same size.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from pipeline.experiment.plan import Family, Plan


class Ladder:
    """The rungs below `wanted` are sure not to be given up, and those from `given_up` on are."""

    def __init__(self, trials_on_rung: Sequence[int], patience: int) -> None:
        self._left, self._passed = list(trials_on_rung), [False] * len(trials_on_rung)
        self._patience = patience
        self._judge()

    def record(self, rung: int, has_finished: bool) -> bool:
        """One more trial has ended. Returns whether that moves `wanted` or `given_up`."""
        before = self.wanted, self.given_up
        is_first_to_finish = has_finished and not self._passed[rung]
        self._passed[rung] |= has_finished
        self._left[rung] -= 1
        if is_first_to_finish or not self._left[rung]:
            self._judge()
        return (self.wanted, self.given_up) != before

    def _judge(self) -> None:
        unpassed = [not passed for passed in self._passed]
        self.wanted = self._after_first_streak(unpassed)
        self.given_up = self._after_first_streak([u and not left for u, left in zip(unpassed, self._left, strict=True)])

    def _after_first_streak(self, marks: list[bool]) -> int:
        streak = 0
        for rung, is_marked in enumerate(marks, 1):
            streak = streak + 1 if is_marked else 0
            if streak == self._patience:
                return rung
        return len(marks)


class SizeSeries:
    """Instances that differ only in size and seed. `ladders` has one for each variant; repetitions share theirs."""

    def __init__(self, instances_of_size: Counter[float], plan: Plan, patience: int) -> None:
        self.sizes = sorted(instances_of_size)
        self._rungs = {size: rung for rung, size in enumerate(self.sizes)}
        trials = [instances_of_size[size] * plan.settings.repetitions for size in self.sizes]
        of_setup = {setup: Ladder(trials, patience) for setup, repetition in plan.variants if not repetition}
        self.ladders = [of_setup[variant.setup] for variant in plan.variants]

    def rung_of(self, family: Family) -> int:
        return self._rungs[family.labels.size_value or 0]


def series_of(plan: Plan, patience: int) -> dict[Hashable, SizeSeries]:
    """By `Family.series`. A family without a size is a series of one rung, and so is never given up."""
    sizes: dict[Hashable, Counter[float]] = defaultdict(Counter)
    for family in plan.families:
        sizes[family.series][family.labels.size_value or 0] += family.samples
    return {key: SizeSeries(counts, plan, patience) for key, counts in sizes.items()}
