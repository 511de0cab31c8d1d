"""The source code and the libraries that each part of sweeplab declares. A row depends on the parts that it uses.

A source is a folder or a module under `pipeline`. Each module belongs to the part with the most specific source that
covers it. So `solving.presolve.rows` is in "presolve", and a new module in `solving` counts for every row until it is
declared elsewhere. `tests/test_parts.py` compares the declarations with the imports, and with what real trials call.

Two kinds of library are left out. psutil only reads the kernel's figures. The libraries that confirm an answer are
known only after the trial, so `experiment/resume.py` looks at those row by row.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

OURS = "pipeline"
PACKAGE = Path(__file__).parent.parent
EVERY_ROW = "every row"


class Part(NamedTuple):
    """`sources` are separated by spaces. `uses` names other parts, and `libraries` installed distributions."""

    sources: str
    uses: Sequence[str] = ()
    libraries: Sequence[str] = ()


PARTS = {
    EVERY_ROW: Part(
        "core process model generators records.rows solving solving.presolve.trail verification"
        " experiment.instance experiment.job experiment.tasks experiment.trial",
        libraries=["numpy"],
    ),
    "circuits": Part("model.goals model.network model.sequential"),
    "cnf": Part("model.cnf", libraries=["python-sat"]),
    "compiled": Part("core.compiled", libraries=["numba"]),
    # Generators
    "random circuits": Part("generators.circuits"),
    "grids": Part("generators.grids"),
    "games": Part("generators.games"),
    # Files
    "io": Part("formats.io"),
    "files": Part("experiment.files formats formats.circuits.formula", ["io"]),
    "mine and hyp": Part("formats.boards.mine formats.boards.rows formats.boards.grid_lines", ["io"]),
    "board files": Part("formats.boards", ["files", "mine and hyp"]),
    "circuit files": Part("formats.circuits", ["files", "circuits"]),
    "aiger": Part("formats.circuits.aiger", ["circuit files"]),
    "bench": Part("formats.circuits.bench", ["circuit files"]),
    "blif": Part("formats.circuits.blif", ["circuit files"]),
    "dimacs": Part("formats.circuits.dimacs", ["circuit files"]),
    "pla": Part("formats.circuits.pla", ["circuit files"]),
    "verilog": Part(  # Yosys's netlist is in the id
        "formats.circuits.verilog formats.circuits.verilog_processes formats.circuits.verilog_text", ["blif"]
    ),
    # Layouts
    "reduction": Part("reduction", ["circuits"]),
    "paper tiles": Part("reduction.paper.tiles", ["reduction"]),
    "scheduling": Part("reduction.scheduling", ["reduction"]),
    "paper": Part("reduction.paper", ["paper tiles"]),
    "compact": Part("reduction.compact", ["paper tiles", "scheduling"]),
    "kaye": Part("reduction.kaye", ["scheduling"]),
    "routed": Part("reduction.routed", ["compact", "compiled"], ["scipy"]),
    # Backends
    "presolve": Part("solving.presolve"),
    "brute": Part("solving.backends.brute"),
    "sat": Part("solving.backends.sat", ["cnf"], ["python-sat"]),
    "highs": Part("solving.backends.highs", libraries=["highspy"]),
    "cpsat": Part("solving.backends.cpsat", libraries=["ortools"]),
    "decomposition": Part("solving.backends.decomposition", ["diagram"]),
    "command": Part("solving.backends.command", ["cnf"]),
    "diagram": Part("solving.diagram"),
    "exact counts": Part("solving.diagram.counting solving.polynomials", ["diagram"], ["gmpy2"]),
    "auto": Part("solving.auto", ["solve", "presolve", "diagram", "sat", "highs"]),
    # Tasks
    "solve": Part("solving.solve solving.mine_total"),
    "counting": Part("solving.count", ["auto", "exact counts"]),
    "ganak": Part("", ["counting"], ["pyganak"]),
    "count": Part("", ["ganak"]),
    "infer": Part("solving.infer solving.backbone", ["counting"]),
    "probabilities": Part("", ["infer", "ganak"]),
    "play": Part("experiment.games solving.play verification.referee", ["compiled"], ["python-sat"]),
    "proofs": Part(
        "records.proofs solving.proofs verification.proofs",
        ["presolve", "sat", "mine and hyp"],
        ["cdclkit-native", "dratify", "scipy", "python-sat"],
    ),
    # No row of ours uses these. A plugin may, through the Python API.
    "commands": Part(
        "formats.boards.exports formats.certificate formats.circuit_file formats.in_place formats.overwrite_guard"
        " reduction.tile_checks reduction.tile_search reduction.tracing verification.exports verification.self_test"
    ),
}

_OWNERS = {f"{OURS}.{source}": name for name, part in PARTS.items() for source in part.sources.split()}


def part_of(module: str) -> str | None:
    """None for code that can change no row, such as the report's. `module` may also be a name inside a module.

    >>> [part_of(f"pipeline.{name}") for name in ("solving.meter", "solving.presolve.rows.Rows", "analysis.report")]
    ['every row', 'presolve', None]
    """
    while module and module not in _OWNERS:
        module = module.rpartition(".")[0]
    return _OWNERS.get(module)


def with_used(parts: Iterable[str]) -> set[str]:
    """These parts and those that they use, directly or not."""
    return {EVERY_ROW}.union(*({name} | with_used(PARTS[name].uses) for name in parts))


def libraries_in(parts: Iterable[str]) -> list[str]:
    return sorted({library for name in parts for library in PARTS[name].libraries})


def declared_modules() -> Iterator[tuple[str, Path]]:
    """The name and the file of each module that belongs to a part."""
    for folder, _, names in sorted(os.walk(PACKAGE)):
        package = OURS + folder.removeprefix(str(PACKAGE)).replace(os.sep, ".")
        for name in sorted(names):
            module = f"{package}.{name.removesuffix('.py')}".removesuffix(".__init__")
            if name.endswith(".py") and part_of(module):
                yield module, Path(folder, name)
