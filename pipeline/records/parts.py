"""The source code and the libraries that each part of sweeplab declares. A row depends on the parts that it uses.

A source is a folder or a module under `pipeline`. Each module belongs to the part with the most specific source that
covers it. So `solving.presolve.rows` is in "presolve", and a new module in `solving` counts for every row until it is
declared elsewhere. `tests/test_parts.py` compares the declarations with the imports, and with what real trials call.

Two kinds of library are left out. psutil only reads the kernel's figures. The libraries that confirm an answer are
known only after the trial, so `experiment/stored.py` looks at those row by row.
"""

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
        "base boards circuits.circuit constraints experiment.trial generators records.rows solving verification"
        " solving.presolve.presolved",
        libraries=["numpy"],
    ),
    "game": Part("boards.game"),
    "circuits": Part("circuits"),
    "tseitin": Part("constraints.tseitin", ["circuits"]),
    "cnf": Part("constraints.cnf constraints.cardinality", libraries=["python-sat"]),
    "placement checker": Part("verification.placements verification.reductions"),
    # Generators
    "random circuits": Part("generators.circuits"),
    "circuit families": Part("generators.families"),
    "grids": Part("generators.grids", ["game"]),
    "hyperbolic": Part("generators.hyperbolic", ["grids"]),
    # Files
    "streams": Part("formats.streams formats.compression formats.limits formats.notes"),
    "files": Part(
        "formats formats.circuits.detection formats.circuits.infix formats.circuits.options experiment.trial.user_file",
        ["streams"],
    ),
    "mine and hyp": Part(
        "formats.boards.mine formats.boards.hyperbolic formats.boards.rows formats.boards.grid.lines", ["streams"]
    ),
    "board files": Part("formats.boards", ["files", "mine and hyp", "game"]),
    "circuit files": Part("formats.circuits", ["files", "circuits"]),
    "aiger": Part("formats.circuits.aiger", ["circuit files"]),
    "bench": Part("formats.circuits.bench", ["circuit files"]),
    "blif": Part("formats.circuits.blif formats.circuits.blif_syntax", ["circuit files"]),
    "dimacs": Part("formats.circuits.dimacs", ["circuit files", "tseitin"]),
    "json": Part("formats.circuits.json_circuit", ["files"]),
    "pla": Part("formats.circuits.pla", ["circuit files"]),
    "verilog": Part(  # Yosys's netlist is in the id
        "formats.circuits.verilog formats.circuits.verilog_processes formats.circuits.verilog_text"
        " formats.circuits.yosys",
        ["blif"],
    ),
    # Layouts
    "reduction": Part("reduction experiment.trial.outputs verification.dimensions", ["circuits", "placement checker"]),
    "paper tiles": Part("reduction.paper.tiles", ["reduction"]),
    "scheduling": Part("reduction.orders reduction.steps", ["reduction"]),
    "paper": Part("reduction.paper", ["paper tiles"]),
    "compact": Part("reduction.compact", ["paper tiles", "scheduling"]),
    "kaye": Part("reduction.kaye", ["scheduling", "game"]),
    "routed": Part("reduction.routed", ["compact", "game"], ["numba", "scipy"]),
    # Backends
    "presolve": Part("solving.presolve"),
    "placement": Part("solving.consistency solving.placement solving.finding solving.moving", ["placement checker"]),
    "tuning": Part("solving.backends.tuning"),
    "brute": Part("solving.backends.brute"),
    "sat": Part("solving.backends.sat", ["cnf", "tuning"], ["python-sat"]),
    "highs": Part("solving.backends.highs", ["tuning"], ["highspy"]),
    "cpsat": Part("solving.backends.cpsat", ["tuning"], ["ortools"]),
    "decomposition": Part(
        "solving.backends.decomposition solving.decomposition solving.elimination solving.factors", libraries=["gmpy2"]
    ),
    "command": Part("solving.backends.command constraints.writers", ["cnf"]),
    "auto": Part(
        "solving.auto solving.batches solving.diagram solving.positions solving.counting.polynomials",
        ["placement", "presolve", "sat", "highs"],
        ["gmpy2"],
    ),
    # Tasks
    "counting": Part(
        "solving.counting solving.diagram.exact solving.presolve.definitions verification.answers", ["auto"], ["gmpy2"]
    ),
    "ganak": Part("solving.counting.wide", ["auto"], ["pyganak"]),
    "solve": Part("experiment.trial.tasks.solve", ["placement"]),
    "count": Part("experiment.trial.tasks.count", ["counting", "ganak"]),
    "infer": Part(
        "experiment.trial.tasks.infer solving.inference solving.backbone solving.certainty solving.collecting"
        " solving.proposals solving.sampling",
        ["counting"],
    ),
    "probabilities": Part("experiment.trial.tasks.probabilities verification.expectations", ["infer", "ganak"]),
    "proofs": Part(
        "experiment.trial.prover experiment.trial.proof_progress records.packing solving.proving"
        " verification.checkers verification.clauses verification.proof_files verification.proofs",
        ["presolve", "sat", "mine and hyp"],
        ["cdclkit-native", "dratify", "scipy", "python-sat"],
    ),
    # No row of ours uses these. A plugin may, through the Python API.
    "commands": Part(
        "circuits.miter formats.boards.exports formats.boards.grid.writer formats.circuits.aiger_writer"
        " formats.certificate formats.guard formats.in_place formats.wayback reduction.anatomy reduction.inspection"
        " reduction.junctions reduction.search reduction.specimens reduction.wires solving.backends.command.digests"
        " solving.proving.request verification.certificates verification.controls verification.gadgets"
        " verification.exports verification.refutations"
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
    for path in sorted(PACKAGE.rglob("*.py")):
        module = ".".join([OURS, *path.parts[len(PACKAGE.parts) :]]).removesuffix(".py").removesuffix(".__init__")
        if part_of(module):
            yield module, path
