"""What the rows know of each instance's board, for those who will use it as a benchmark."""

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.core.outcomes import Answer

UNCONFIRMED = "unconfirmed"
DISPUTED = "disputed"


def known_answers(data: Data) -> pd.DataFrame:
    """By instance id: `expected`, the `evidence` for it, and a verified `count` of solutions if there is one.

    An answer is given if a trial's was verified. Failing that, the source circuit's or the generator's is given as
    unconfirmed. One that a finished trial contradicts without being refuted itself is not given.
    """
    instances = data.instances.set_index("instance_id")
    trials = data.trials
    answered = trials[
        ~trials["other_board"] & ~trials["answer"].isin([Answer.UNKNOWN]) & trials["verified"].fillna(True)
    ]
    verified = answered[answered["verified"].fillna(False)].sort_values("trial_id").groupby("instance_id")
    proven, counts = verified["answer"].first(), verified["count"]
    frame = pd.DataFrame(index=instances.index)
    frame["expected"] = proven.reindex(frame.index).fillna(instances["expected"])
    frame["evidence"] = verified["verified_by"].first().reindex(frame.index).fillna(UNCONFIRMED)
    frame["count"] = counts.first().where(counts.nunique() == 1)

    claims = pd.concat([answered.set_index("instance_id")["answer"], instances["expected"].dropna()])
    is_disputed = claims.groupby(level=0).nunique().reindex(frame.index) > 1
    frame.loc[frame["expected"].isna(), "evidence"] = None
    frame.loc[is_disputed, ["expected", "evidence", "count"]] = None, DISPUTED, None
    return frame.fillna({"expected": str(Answer.UNKNOWN)})
