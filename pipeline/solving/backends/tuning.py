"""The solvers' own options that a study may set, under the solvers' own names.

They are listed, and not passed through, for two reasons. The solvers ignore or clamp a wrong one without a word. And
some of theirs start threads, stop early or write files, which neither a measurement nor a replay of stored rows may do.
"""

from typing import Annotated, Any, Literal

from pipeline.core.plugins import Range, Share


def _whole(low: int, high: int = 2 * 10**9) -> Any:
    return Annotated[int, Range(low, high)]


SEED = {"seed": _whole(0)}
CADICAL = {
    **SEED,
    **dict.fromkeys(("elim", "probe", "subsume", "vivify", "ternary", "inprocessing", "lucky", "walk"), bool),
    **dict.fromkeys(("phase", "forcephase", "rephase", "restart", "score", "stabilize", "stabilizeonly"), bool),
    "chrono": _whole(0, 2),
    "target": _whole(0, 2),
    "shrink": _whole(0, 3),
    "restartint": _whole(1),
    "reduceint": _whole(10, 10**6),
    "scorefactor": _whole(500, 1000),
}
GLUCOSE = {**SEED, "rnd_freq": Share, "rnd_pol": bool, "rnd_init_act": bool, "rnd_first_descent": bool}
HIGHS = {
    **SEED,
    "presolve": bool,
    "mip_detect_symmetry": bool,
    "mip_allow_restart": bool,
    "mip_heuristic_effort": Share,
    "mip_pscost_minreliable": _whole(0),
    "mip_pool_soft_limit": _whole(1),
}
CPSAT = {
    **SEED,
    "cp_model_presolve": bool,
    "use_phase_saving": bool,
    "cp_model_probing_level": _whole(0, 2),
    "linearization_level": _whole(0, 2),
    "symmetry_level": _whole(0, 4),
    "random_branches_ratio": Share,
    "initial_polarity": Literal["POLARITY_TRUE", "POLARITY_FALSE", "POLARITY_RANDOM"],
}
