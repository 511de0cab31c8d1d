"""How far each setup got in each family."""

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.tables import Absent, Table
from pipeline.core.outcomes import Termination

_TITLE, _NEEDS_SIZES = "Frontier", "no setup ran on two sizes of a family"
_LINE = ["family", "layout", "setup", "size is"]
_COLUMNS = ["all solved up to", "largest solved", "largest tried", "skipped from"]


def frontier(data: Data) -> Table | Absent:
    trials, instances = data.trials, data.instances
    own_size = data.of_instance("size_value")
    size = own_size.fillna(data.of_instance("size").astype(float))
    if size.nunique() <= 1:
        return Absent(_TITLE, _NEEDS_SIZES)
    measure = instances["circuit_size"].notna().map({True: "gates", False: "cells"})
    measure = instances["size_options"].where(instances["size_value"].notna()).fillna(measure.astype("string"))
    frame = pd.DataFrame(
        {
            "family": data.of_instance("family"),
            "layout": trials["layout"],
            "setup": trials["setup"],
            "size is": measure.astype("category").array.take(trials["instance"].to_numpy(), allow_fill=True),
            "size": size,
            "solved": data.is_solved,
            "skipped": trials["termination"].isin([Termination.SKIPPED]),
        }
    )
    shares = frame.groupby([*_LINE, "size"], observed=True).mean().reset_index("size")
    rows = [(*line, *_reach(sizes)) for line, sizes in shares.groupby(_LINE, observed=True) if len(sizes) > 1]
    table = pd.DataFrame(rows, columns=_LINE + _COLUMNS)
    table[_COLUMNS] = table[_COLUMNS].astype(float).convert_dtypes()
    caption = (
        "The largest size at which a setup solved every trial, with all below it, and the largest at which it solved"
        " any. Size is the generator's own size option, or else two-input gates or cells."
        " A skipped trial was never run, so nothing is known of it. A file that was not built has no size, and"
        " is left out."
    )
    terms = "family", "layout", "setup", "skipped"
    return Table("frontier", _TITLE, caption, table, terms, keys=3).or_absent(_NEEDS_SIZES)


def _reach(shares: pd.DataFrame) -> tuple[float, float, float, float]:
    """From the shares that were solved and skipped at each size, in order of size."""
    size, solved, skipped = (shares[name] for name in ("size", "solved", "skipped"))
    return size[(solved == 1).cummin()].max(), size[solved > 0].max(), size[skipped < 1].max(), size[skipped > 0].min()
