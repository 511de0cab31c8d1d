"""Read and write circuits in any format, and unroll those that are sequential."""

import os
import re
from collections.abc import Callable, Iterator

from pipeline.core.errors import InputError, LimitError
from pipeline.core.files import PathLike, pause_gc
from pipeline.core.text import counted
from pipeline.formats import problem_json
from pipeline.formats.circuits import aiger, bench, blif, dimacs, formula, pla, verilog
from pipeline.formats.detection import CIRCUIT_SUFFIXES, INLINE, format_to_read, strip_outer_fence
from pipeline.formats.io import (
    MAX_CIRCUIT_BYTES,
    ReadOptions,
    Source,
    note,
    note_at,
    open_output,
    read_source,
    suffix_of,
)
from pipeline.model.circuit import MAX_SIGNALS, Circuit
from pipeline.model.sequential import BAD, Design, SequentialCircuit, at_frame, unroll

READERS: dict[str, Callable[[Source, ReadOptions], Design]] = {
    "dimacs": dimacs.read,
    "bench": bench.read,
    "blif": blif.read,
    "aiger": aiger.read,
    "pla": pla.read,
    "verilog": verilog.read,
    "json": problem_json.read_circuit_sat,
    "formula": formula.read,
}
WRITERS: dict[str, Callable[[Circuit], Iterator[bytes]]] = {
    "bench": bench.write,
    "blif": blif.write,
    "aiger": aiger.write,
    "dimacs": dimacs.write,
}


# Reading


def read_circuit(
    path: PathLike,
    *,
    format: str | None = None,
    lenient: bool = False,
    frames: int | None = None,
    top: str | None = None,
) -> Circuit:
    """Read a `Circuit` from a file, from standard input (`-`), or from a formula in place of the path.

    >>> read_circuit("(a & b) | (~a & c)").inputs
    ('a', 'b', 'c')
    """
    options = ReadOptions(format, lenient, frames, top)
    return parse_circuit(circuit_source(path, format), options)


def is_formula(path: PathLike, format: str | None) -> bool:
    """Return whether an argument is an infix formula rather than the name of a file."""
    if not isinstance(path, str) or path == "-" or os.path.exists(path):
        return False
    if format is not None:
        return format == "formula"
    could_be_path = re.search(r"[./]", re.sub(r"/\\|\\/", "", path)) or re.fullmatch(r"[\w-]+", path)
    return not could_be_path and ("(" in path or formula.has_operator(path))


def circuit_source(path: PathLike, format: str | None) -> Source:
    """Return the content of a file, of standard input, or of a formula given in place of a path."""
    if is_formula(path, format):
        return Source(INLINE, os.fsencode(path))
    if isinstance(path, str) and (path.isidentifier() or path in ("0", "1")) and not os.path.exists(path):
        raise InputError(f"there is no file {path}; for a formula without an operator, write '({path})'")
    return read_source(path, MAX_CIRCUIT_BYTES)


def parse_circuit(source: Source, options: ReadOptions) -> Circuit:
    """Parse a source as `read_circuit` does a file."""
    design = parse_design(source, options)
    if isinstance(design, SequentialCircuit):
        return unroll_design(source, design, options.frames, options.max_cells)
    if options.frames is not None:
        note_at(source, None, "the circuit has no flip-flops, so it is not unrolled")
    return design


def parse_design(source: Source, options: ReadOptions) -> Design:
    """Parse a source, without unrolling it if it is sequential."""
    source = strip_outer_fence(source)
    with pause_gc():
        return READERS[format_to_read(source, options.format)](source, options)


def portable_verilog(source: Source, options: ReadOptions) -> Source:
    """Translate Verilog to a netlist that reads the same without Yosys or included files, for any number of frames."""
    return verilog.translate(strip_outer_fence(source), options)


def unroll_design(
    source: Source, design: SequentialCircuit, frames: int | None, max_cells: int | None = None
) -> Circuit:
    """Unroll a sequential circuit, after checking that the result will be within the limits."""
    step = design.step
    if design.flip_flops and frames is None:
        count = counted(len(design.flip_flops), "flip-flop")
        raise source.error(None, f"the circuit is sequential, with {count}; --frames K unrolls it over K clock cycles")
    per_frame = max(1, len(step.inputs) + len(step.gates), len(step.names), len(step.outputs) + len(design.bad))
    if per_frame * (frames or 1) > MAX_SIGNALS:
        most = MAX_SIGNALS // per_frame
        raise LimitError(f"{source.name}: more than {most:,} frames would be past the limit of {MAX_SIGNALS:,} signals")
    num_inputs = (frames or 1) * (len(step.inputs) - len(design.flip_flops) - (design.clock is not None))
    if max_cells is not None and num_inputs > max_cells:
        size = f"the board would have at least {num_inputs:,} cells, one for each input of each frame"
        raise LimitError(f"{source.name}: {size}, past the limit of {max_cells:,}; --max-cells raises the limit")
    if unset := design.without_reset:
        inputs = f"so each starts at a new input, such as {at_frame(unset[0], 0)}"
        note_at(source, None, f"there is no initial value for {counted(len(unset), 'flip-flop')}, {inputs}")
    if design.bad and step.outputs:
        note_at(
            source,
            None,
            f"the file has bad states, so the circuit's output is {BAD!r}; --assert can still name the file's own"
            " outputs",
        )
    with pause_gc():
        return unroll(design, frames)


# Writing


def write_circuit(circuit: Circuit, path: PathLike, *, format: str | None = None) -> None:
    """Write a circuit in the given format, or else in the one that the file's suffix names."""
    format, suffix = output_format(path, format), suffix_of(path)
    if not circuit.outputs and format in ("bench", "blif"):
        note(f"the circuit has no outputs, so the {format} file cannot be read back")
    if circuit.assumed and format != "dimacs":
        note(
            f"{', '.join(circuit.assumed)} is written as an ordinary output, so name it too if you use --assert on the"
            " new file"
        )
    if circuit.places:
        note("the declared bit ranges of ports are not written, so in the new file bit i of a word has the weight 2^i")
    is_binary = format == "aiger" and suffix == ".aig"
    with open_output(path) as stream:
        stream.writelines(aiger.write(circuit, binary=True) if is_binary else WRITERS[format](circuit))


def output_format(path: PathLike, format: str | None) -> str:
    """Return the format to write: `format` if given, or else the one that the suffix names."""
    chosen = format or CIRCUIT_SUFFIXES.get(suffix_of(path) or ".bench")
    if chosen is None or chosen not in WRITERS:
        suffixes = ", ".join(suffix for suffix, name in CIRCUIT_SUFFIXES.items() if name in WRITERS)
        raise InputError(f"{path}: a circuit can be written only as {', '.join(WRITERS)} ({suffixes})")
    return chosen
