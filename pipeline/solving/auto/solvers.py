"""The default's solvers, each imported only once it is needed. That is done before any fork, so that it lasts."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from pipeline.model.constraints import Constraints
from pipeline.solving.backends import Decider
from pipeline.solving.meter import Meter

_HIGHS_CALLS = "highs_calls"


def portfolio_backend() -> Decider:
    from pipeline.solving.auto.portfolio import portfolio

    return portfolio


def highs_backend() -> Callable[..., ArrayLike | None]:
    from pipeline.solving.backends.highs import highs

    def counted(constraints: Constraints, meter: Meter, **own: Any) -> ArrayLike | None:
        meter.add(**{_HIGHS_CALLS: 1})
        return highs(constraints, meter, **own)

    return counted


def libraries_used(figures: Mapping[str, float]) -> set[str]:
    """Of the solvers that the default may have run, given its figures."""
    return {"python-sat", "highspy"} if _HIGHS_CALLS in figures else {"python-sat"}
