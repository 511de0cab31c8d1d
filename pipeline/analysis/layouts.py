"""The same circuits in the paper and compact layouts, and the circuits that folding makes unfit for that comparison."""

from statistics import geometric_mean

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.tables import Absent, Table

NEEDS_BOTH = "no circuit was built, unfolded, in both of those layouts; set layout=[paper,compact]"
_COLUMNS = ["subject", "generator", "outputs", "area", "folded"]


def _both(data: Data) -> pd.DataFrame:
    """With the compact board's columns marked `_compact`."""
    both = data.built("paper", _COLUMNS).merge(data.built("compact", _COLUMNS), on="subject", suffixes=("", "_compact"))
    both["is_folded"] = both["folded"].notna() | both["folded_compact"].notna()
    return both


def compact_against_paper(data: Data) -> Table | Absent:
    title = "Compact against paper"
    if data.instances["layout"].nunique() <= 1:
        return Absent(title, NEEDS_BOTH)
    both = _both(data)
    both["ratio"] = (both["area"] / both["area_compact"]).astype(float)
    keys = ["generator", "outputs"] if both["outputs"].nunique() > 1 else ["generator"]
    figures = {
        "circuits": ("ratio", "size"),
        "median paper area": ("area", "median"),
        "median compact area": ("area_compact", "median"),
        "least ratio": ("ratio", "min"),
        "geometric mean ratio": ("ratio", geometric_mean),
        "greatest ratio": ("ratio", "max"),
    }
    folded = both.groupby(keys)["is_folded"].sum().rename("folded, left out")
    frame = both[~both["is_folded"]].groupby(keys).agg(**figures).reindex(folded.index).join(folded)
    frame["circuits"] = frame["circuits"].fillna(0).astype(int)
    caption = "The same circuits in both layouts. The ratio is the paper board's area over the compact board's."
    return Table(
        "layouts",
        title,
        caption,
        frame.reset_index(),
        ("layout", "rows, cols, area", "folded"),
        len(keys),
    ).or_absent(NEEDS_BOTH)


def folded(data: Data) -> Table | Absent:
    title, is_folded = "Folded circuits", data.instances["folded"].notna()
    if not is_folded.any():
        return Absent(title, "no circuit was folded")
    rows = data.instances[is_folded].sort_values(["circuit_size", "instance_id"], ascending=[False, True])
    terms = "outputs", "layout", "folded", "circuit size", "kept_share"
    columns = ["name", "outputs", "layout", "folded", "circuit_size", "kept_share", "area", "instance_id"]
    caption = (
        "Folding constants and repeated gates settled these circuits, or left under half of their gates. The size or"
        " the answer of such a board says little about its circuit, so no size ratio includes it. outputs=planted"
        " may keep more."
    )
    return Table("folded", title, caption, rows[columns], terms, 3, rows["subject"])
