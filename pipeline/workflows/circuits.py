"""A circuit to a checked board file, with the way back beside it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipeline.core.errors import InputError
from pipeline.core.plugins import Seed, validate_options, validate_value
from pipeline.core.progress import announce
from pipeline.formats import circuit_file
from pipeline.formats.boards.files import READERS, write_board
from pipeline.formats.circuits.files import circuit_source, parse_design, unroll_design
from pipeline.formats.io import ReadOptions, Source, UnknownTopError, note, note_at
from pipeline.generators import GENERATORS
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit
from pipeline.model.goals import ComparedOutputs, Miter, miter
from pipeline.model.sequential import Design, SequentialCircuit
from pipeline.reduction.reducer import Reduction, check_forward


def write_reduction(reduction: Reduction, path: str, format: str, compared: ComparedOutputs | None = None) -> None:
    """The board is held to its circuit on one input first, so that a faulty one is never written."""
    circuit, board = reduction.circuit, reduction.board
    announce("checking the board against its circuit")
    check_forward(reduction, {name: bool(index % 2) for index, name in enumerate(circuit.inputs)})
    write_board(board, path, format=format)
    can_be_read_back = path != "-" and os.path.isfile(path) and format in READERS
    if can_be_read_back:
        announce("writing the way back to the circuit")
        circuit_file.write(way_back_of(reduction, compared), board, path)


def way_back_of(reduction: Reduction, compared: ComparedOutputs | None = None) -> circuit_file.CircuitFile:
    required, mines, probes = dict(reduction.required), reduction.board.mines, reduction._plan.inputs
    return circuit_file.CircuitFile(
        reduction.circuit, reduction.layout, required, reduction.free, mines, probes, compared
    )


# The miter of two circuit files.


def read_miter(first: str, second: str, options: ReadOptions) -> Miter:
    """The format is that of the first file; the other options hold for both."""
    if first == second == "-":
        raise InputError("only one of the two circuits can come from standard input")
    options = replace(options, against=True)
    sources = circuit_source(first, options.format), circuit_source(second, None)
    designs = [parse_design(sources[0], options), _other_design(sources[1], options)]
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


def _other_design(source: Source, options: ReadOptions) -> Design:
    """Tools rename the top module, so the second file need not have the first one's."""
    try:
        return parse_design(source, replace(options, format=None))
    except UnknownTopError:
        design = parse_design(source, replace(options, format=None, top=None))
        note_at(source, None, f"there is no {options.top!r} in it, so its own top module is used")
        return design


# One instance of a generator.


def generate(
    generator: str, /, *, seed: int = 0, options: Mapping[str, Any] | None = None, **more: Any
) -> Circuit | Board:
    """The `Circuit` or `Board` that a generator makes from the instance's own `seed`, as a stored row has it.

    The generator's options are keywords, or the mapping `options`.

    >>> generate("played", seed=7, rows=4, cols=5)
    <Board 4 x 5, mines=4>
    """
    function = GENERATORS.load(generator)
    checked = validate_options(function, {**(options or {}), **more}, generator)
    return function(validate_value(seed, Seed, "seed"), **checked).subject
