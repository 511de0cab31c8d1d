"""Play a series of games under the referee, and add up the score. A trial and `sweeplab play` both do this."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pipeline.core.proportions import Proportion
from pipeline.model.play import Action, Deal, Outcome, Record
from pipeline.solving.meter import Meter
from pipeline.solving.play import Player
from pipeline.verification.referee import check_reasoning, check_records

# Proving a game's claims takes as long as a built-in player needs for a hundred games. So for those players it is done
# on a sample. Their other games are still checked against the mines, where a false claim sooner or later shows.
_PROVE_EVERY = 1000
_MAX_PROVED_CELLS = 10_000


@dataclass
class Tally:
    """The totals of a series of games. `outcomes` has a letter for each, and `efforts` their sum and sum of squares.

    `unproved` counts the games with a claim that was too hard for the referee.
    """

    outcomes: bytearray = field(default_factory=bytearray)
    guesses: int = 0
    flagged: Proportion = field(default_factory=Proportion)
    efforts: tuple[float, float] = (0.0, 0.0)
    unproved: int = 0

    @property
    def games(self) -> int:
        return len(self.outcomes)

    @property
    def wins(self) -> int:
        return self.outcomes.count(Outcome.WON)

    @property
    def too_hard(self) -> int:
        return self.outcomes.count(Outcome.TOO_HARD)

    def add(self, deal: Deal, record: Record) -> None:
        self.outcomes += record.outcomes.tobytes()
        self.guesses += int(np.count_nonzero(record.actions == Action.GUESSED.value))
        is_proved_mine = (record.actions == Action.FLAGGED.value) | (record.actions == Action.GIVEN_FLAG.value)
        flags = is_proved_mine.sum(axis=(1, 2), dtype=np.int32)
        shares = np.where(record.outcomes == Outcome.WON, 1.0, flags / max(1, deal.mines[0].sum()))
        self.flagged = Proportion.pooled(
            [self.flagged, Proportion(len(shares), float(shares.sum()), float((shares**2).sum()))]
        )
        efforts = record.efforts.astype(float)
        self.efforts = self.efforts[0] + efforts.sum(), self.efforts[1] + (efforts**2).sum()


def play_deals(deals: Iterable[Deal], player: Player, meter: Meter) -> Tally:
    """Raise `VerificationError` at the first game that the referee rejects."""
    tally = Tally()
    for deal in deals:
        with meter.stage("solve"):
            record = player.play(deal)
        with meter.stage("verify"):
            check_records(deal, record)
            to_prove = range(len(deal.mines))
            if player.strategy is None:
                is_small = deal.start.size <= _MAX_PROVED_CELLS
                to_prove = to_prove[-tally.games % _PROVE_EVERY :: _PROVE_EVERY] if is_small else range(0)
            tally.unproved += sum(not check_reasoning(deal, record, index, player.is_complete) for index in to_prove)
        tally.add(deal, record)
    return tally
