"""Making instances and board files: generate an instance, read the miter of two circuits, and write a reduced board."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pipeline.core.errors import InputError
from pipeline.core.plugins import Seed, validate_value
from pipeline.core.progress import announce
from pipeline.formats import circuit_file
from pipeline.formats.boards.files import READERS, write_board
from pipeline.formats.circuits.files import circuit_source, parse_design, unroll_design
from pipeline.formats.io import ReadOptions, Source, UnknownTopError, note, note_at
from pipeline.generators import GAMES, GENERATORS
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit
from pipeline.model.goals import ComparedOutputs, Miter, miter
from pipeline.model.sequential import Design, SequentialCircuit

if TYPE_CHECKING:
    from pipeline.reduction.reducer import Reduction


def generate(
    generator: str, /, *, seed: int = 0, options: Mapping[str, Any] | None = None, **more: Any
) -> Circuit | Board:
    """Return the `Circuit` or `Board` that a generator makes from an instance seed.

    The generator's options are given as keywords, or as the mapping `options`.

    >>> generate("played", seed=7, rows=4, cols=5)
    <Board 4 x 5, mines=4>
    """
    if generator == GAMES:
        raise InputError("the generator games is only for runs; `sweeplab play --game` writes a single game")
    function = GENERATORS.load(generator)
    checked = GENERATORS.validate(generator, {**(options or {}), **more})
    return function(validate_value(seed, Seed, "seed"), **checked).subject


def read_miter(first: str, second: str, options: ReadOptions) -> Miter:
    """Read two circuits and return their miter. `options.format` applies to the first only, and the rest to both."""
    if first == second == "-":
        raise InputError("only one of the two circuits can come from standard input")
    options = replace(options, against=True)
    sources = circuit_source(first, options.format), circuit_source(second, None)
    designs = [parse_design(sources[0], options), _parse_second_design(sources[1], options)]
    has_state = any(isinstance(design, SequentialCircuit) and design.flip_flops for design in designs)
    frames = options.frames if has_state else None
    if frames != options.frames:
        note("neither circuit has flip-flops, so they are not unrolled")
    circuits = []
    for source, design in zip(sources, designs, strict=True):
        if isinstance(design, SequentialCircuit):
            circuits.append(unroll_design(source, design.with_bad_as_outputs(), frames, options.max_cells))
        else:
            stateless = SequentialCircuit(design)
            circuits.append(design if frames is None else unroll_design(source, stateless, frames, options.max_cells))
    joined = miter(*circuits)
    for text in joined.remarks:
        note(text)
    return joined._replace(compared=replace(joined.compared, frames=frames))


def _parse_second_design(source: Source, options: ReadOptions) -> Design:
    """Parse the second circuit of a miter. Tools rename the top module, so it need not have the first one's name."""
    try:
        return parse_design(source, replace(options, format=None))
    except UnknownTopError:
        design = parse_design(source, replace(options, format=None, top=None))
        note_at(source, None, f"it has no module {options.top!r}, so its own top module is used")
        return design


def write_reduction(reduction: Reduction, path: str, format: str, compared: ComparedOutputs | None = None) -> None:
    """Write a reduced board and, if it can be read back, its circuit file beside it.

    The board is first checked against its circuit on one input, so that a faulty board is not written.
    """
    from pipeline.reduction.reducer import check_forward

    circuit, board = reduction.circuit, reduction.board
    announce("checking the board against its circuit")
    check_forward(reduction, {name: bool(index % 2) for index, name in enumerate(circuit.inputs)})
    write_board(board, path, format=format)
    can_be_read_back = path != "-" and os.path.isfile(path) and format in READERS
    if can_be_read_back:
        announce("writing the circuit file")
        circuit_file.write(circuit_file_of(reduction, compared), board, path)


def circuit_file_of(reduction: Reduction, compared: ComparedOutputs | None = None) -> circuit_file.CircuitFile:
    """Return the record that maps a reduced board's solutions back to its circuit's inputs."""
    required, mines, probes = dict(reduction.required), reduction.board.mines, reduction._plan.inputs
    return circuit_file.CircuitFile(
        reduction.circuit, reduction.layout, required, reduction.free, mines, probes, compared, reduction.inference
    )
