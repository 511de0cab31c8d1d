"""The miter of two circuit files."""

from dataclasses import replace

from pipeline.core.errors import InputError
from pipeline.formats.circuits.files import circuit_source, parse_design, unroll_design
from pipeline.formats.io import ReadOptions, Source, UnknownTopError, note, remark
from pipeline.model.goals import Miter, miter
from pipeline.model.sequential import Design, SequentialCircuit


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
        remark(source, None, f"there is no {options.top!r} in it, so its own top module is used")
        return design
