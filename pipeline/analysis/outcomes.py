"""How each setup's trials ended, and what stands behind their answers."""

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.tables import Absent, Table
from pipeline.core.outcomes import Answer, Termination

NEEDS_TRIALS = "there are no trials"


def outcomes(data: Data) -> Table | Absent:
    trials = data.trials
    if not len(trials):
        return Absent("Outcomes", NEEDS_TRIALS)
    columns = {str(name): trials["termination"].isin([name]) for name in Termination}
    for answer in (Answer.CONSISTENT, Answer.INCONSISTENT):
        columns[str(answer)] = trials["answer"].isin([answer]) & ~trials["is_wrong"]
    columns |= {"wrong": trials["is_wrong"], "verified": trials["verified"].fillna(False).astype(bool)}
    frame = pd.DataFrame(columns).groupby([trials["setup"], trials["task"]], observed=True).sum().reset_index()
    caption = "How many trials ended in each way, and what those that finished said. A wrong answer is counted as that."
    terms = "setup", "task", "refused", "skipped", "consistent", "wrong", "verified"
    return Table("outcomes", "Outcomes", caption, frame, terms, keys=2)


def evidence(data: Data) -> Table | Absent:
    trials = data.trials
    keys = ["task", "answer", "verified", "verified_by", "verified_with"]
    counts = trials.groupby(keys, dropna=False, observed=True).size().rename("trials").reset_index()
    counts = counts[~counts["answer"].isin([Answer.UNKNOWN])]
    if not len(counts):
        return Absent("Evidence", "no trial gave an answer")
    without = counts["verified"].map({False: "FAILS"}).astype("string").fillna("none")
    basis = counts["verified_by"].where(counts["verified"].fillna(False))
    frame = counts[["task", "answer"]].assign(
        evidence=basis.fillna(without), method=counts["verified_with"], trials=counts["trials"]
    )
    caption = (
        "What confirmed each answer. A placement or a proof passes its checker. Any other answer is found again from"
        " the source circuit or the board's clues, by a method that shares no encoder and no solver library with the"
        " trial, or is known to the generator. With evidence 'none', no such method got there within the"
        " limits."
    )
    return Table("evidence", "Evidence", caption, frame, ("task", "consistent"), keys=2)
