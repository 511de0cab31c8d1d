"""How many "inconsistent" answers rest on a proof, why the others do not, and what each proof cost."""

from typing import Any

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.notable import described
from pipeline.analysis.tables import Absent, Table
from pipeline.core.outcomes import Answer
from pipeline.verification.evidence import Basis

_CHECKED, _FAILED, _NOT_ATTEMPTED = "checked", "failed", "not attempted"
_FIGURES = {
    "proof_uses_total": "uses total",
    "proof_bytes": "bytes",
    "proof_lemmas": "lemmas",
    "proof_write_wall_s": "write (s)",
    "proof_check_wall_s": "check (s)",
}


def summary(data: Data) -> dict[str, Any]:
    """`unproved` counts answers by reason: `failed` a check, `not attempted`, or how the proof was stopped."""
    trials, instances = data.trials, data.instances
    answers = trials[["instance", "verified", "verified_by", "is_wrong"]][trials["answer"].isin([Answer.INCONSISTENT])]
    is_proved = answers["verified"].fillna(False).astype(bool) & answers["verified_by"].isin([Basis.PROOF])
    others = answers[~is_proved]
    stopped = instances["proof_termination"].where(instances["proof_verified"].isna())
    reasons = stopped.reindex(others["instance"]).set_axis(others.index).fillna(_NOT_ATTEMPTED)
    reasons = reasons.mask(others["is_wrong"], _FAILED)
    return {
        "asked": _was_asked(data),
        "answers": len(answers),
        "proved": int(is_proved.sum()),
        "instances": answers.loc[is_proved, "instance"].nunique(),
        "unproved": {str(reason): int(count) for reason, count in reasons.value_counts().items()},
        "not_kept": int((instances["proof_verified"] & instances["proof_error"].notna()).sum()),
    }


def table(data: Data) -> Table | Absent:
    title, instances = "Proofs", data.instances
    rows = instances[instances["proof_termination"].notna()]
    if not len(rows):
        return Absent(title, "none was attempted" if _was_asked(data) else "no run had prove=true")
    outcome = rows["proof_verified"].map({True: _CHECKED, False: _FAILED}).astype("string")
    frame = pd.concat([described(data, rows), rows[list(_FIGURES)].rename(columns=_FIGURES)], axis=1)
    frame["outcome"] = outcome.fillna(rows["proof_termination"])
    frame["reason"] = rows["proof_error"].str.split("\n").str[0]
    frame["is_plain"] = frame["reason"].isna()
    frame = frame.sort_values(["is_plain", "bytes", "subject"], ascending=[True, False, True], ignore_index=True)
    troubles = [] if frame["is_plain"].all() else ["reason"]
    columns = ["name", "layout", "outcome", *_FIGURES.values(), *troubles, "instance_id"]
    caption = (
        "One for each instance that a trial found inconsistent: first those with a fault or a limit, then the largest."
        " An answer whose proof met a limit keeps its other evidence, and a higher limit in the same folder redoes only"
        " those proofs."
    )
    return Table("proofs", title, caption, frame[columns], ("proof", "lemmas"), keys=2, subjects=frame["subject"])


def _was_asked(data: Data) -> bool:
    return any(run["config"].get("prove") for run in data.runs)
