"""How each setup's trials ended."""

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.tables import Table

TERMINATIONS = ["finished", "timeout", "memory", "crash", "refused"]


def outcomes(data: Data) -> Table:
    trials = data.trials
    columns = {name: trials["termination"].isin([name]) for name in TERMINATIONS}
    columns |= {name: trials["answer"].isin([name]) for name in ("consistent", "inconsistent")}
    columns["verified"] = trials["verified"].fillna(False).astype(bool)
    frame = pd.DataFrame(columns).groupby(trials["setup"], observed=True).sum().reset_index()
    caption = (
        "A consistent answer is verified by the placement checker. An inconsistent one counts as verified only"
        " when the source circuit or the generator gives the same answer; for the rest, backends must agree."
    )
    return Table("outcomes", "Outcomes", caption, frame)
