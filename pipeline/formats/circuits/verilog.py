"""Verilog, by way of Yosys.

A design must mean what a simulator makes of it. Where Yosys would read it differently, it is refused: `verilog_text`
and `verilog_processes` find the constructs that Yosys does not warn of, and all but harmless warnings count too.

Reading has two steps. `translated` needs Yosys, and gives a BLIF netlist under a first line that marks it as ours.
Everything after that is plain Python, so the translation can be sent to a machine that has no Yosys.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from pipeline.formats.circuits import blif, yosys
from pipeline.formats.circuits.detection import VERILOG_MARK
from pipeline.formats.circuits.netlist import Netlist
from pipeline.formats.circuits.options import ReadOptions, remark
from pipeline.formats.circuits.verilog_processes import check_processes
from pipeline.formats.circuits.verilog_text import VerilogText, local_name
from pipeline.formats.streams import Source, SourceError, quoted
from pipeline.model.circuit import Circuit, split_bit, with_suffix
from pipeline.model.sequential import Design, SequentialCircuit

_UNDEFINED = "$undef"  # x or z, which the netlist defines as 0
_CONSTANTS = ("$false", "$true", _UNDEFINED)
_CONFLICT = re.compile(r"multiple conflicting drivers for [^\\]*\\?(.*):")
_ESCAPE = re.compile(r"(?<= )\\(?=\d)")  # Yosys keeps the backslash of a name that begins with a digit
_WITHOUT_INITIAL_VALUE = re.compile(r"^\.latch \S+ (\S+) .* [23]$", re.M)
_TRI_STATE = "support for tri-state logic"
_WORTH_A_NOTE = re.compile(r"out of bounds|implicitly declared|Resizing cell port|Literal has a width")
_HARMLESS = re.compile(  # or else refused with a better message once the netlist is read
    r"Replacing memory|is used but has no driver|found logic loop|Latch inferred|is assigned in a (block|continuous)"
    rf"|[Ss]ystem task|{_TRI_STATE}"
)
_EDGE_TRIGGERED = {
    "Async reset value": "an asynchronous reset loads a value that is not constant",
    "Complex async reset": "a register has more than one asynchronous set or reset",
}
_MOST_NOTES = 5


class _Translation(Source):
    """Its lines are not the user's, so messages leave them out."""

    def error(self, line: int | None, cause: str) -> SourceError:
        return super().error(None, cause)


def read(source: Source, options: ReadOptions) -> Design:
    design = _netlist(translated(source, options)).design()
    if isinstance(design, SequentialCircuit):
        ports = design.step.inputs[: -len(design.flip_flops)]
        return replace(design, step=_as_declared(design.step, ports))
    return _as_declared(design, design.inputs)


def translated(source: Source, options: ReadOptions) -> Source:
    """The same Yosys gives the same bytes for the same text, wherever the file is. A translation stays as it is."""
    if source.data.startswith(VERILOG_MARK):
        return source
    text = yosys.preprocessed(source)
    text.check_event_controls()
    synthesis = yosys.synthesise(text, options.top)
    text.check_delays(options)
    text.check_memory_files()
    _check_warnings(source, synthesis.warnings, options)
    if synthesis.has_formal_statements:
        remark(source, None, "assert, assume and cover statements are left out")

    lines = _ESCAPE.sub("", synthesis.blif).splitlines()
    statements = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    _check_ports_and_cells(source, statements)
    translation = Source(source.name, VERILOG_MARK + _with_short_names(statements).encode())
    has_undefined = _UNDEFINED in _netlist(translation).needed()
    for warning in synthesis.warnings:
        if has_undefined and _TRI_STATE in warning:
            raise source.error(yosys.line_in(warning), "z leaves a bit undriven; tri-state logic is not supported")
    if synthesis.rtlil is not None:
        has_undefined = check_processes(text, synthesis.rtlil, options, has_undefined)
    _check_two_state_registers(text, translation, options)
    if has_undefined:
        remark(source, None, "an undefined value (x) may reach an output or a register; it is read as 0")
    return translation


def _check_warnings(source: Source, warnings: list[str], options: ReadOptions) -> None:
    notes = []
    for warning in dict.fromkeys(warnings):
        line, words = yosys.line_in(warning), f"Yosys: {yosys.plain_words(warning)}"
        if conflict := _CONFLICT.search(warning):
            raise source.error(None, f"{quoted(conflict[1].replace(' ', ''))} has more than one driver")
        if _WORTH_A_NOTE.search(warning):
            notes.append((line, words))
        elif not _HARMLESS.search(warning):
            known = (
                f"{fault}, which a simulator obeys only on an edge"
                for sign, fault in _EDGE_TRIGGERED.items()
                if sign in warning
            )
            fault = next(known, "the netlist may not do what a simulator does")
            options.tolerate(source, line, f"{fault} ({words})", "reads it as a synthesis tool does")
    for line, words in notes[:_MOST_NOTES]:
        remark(source, line, words)


def _check_two_state_registers(text: VerilogText, translation: Source, options: ReadOptions) -> None:
    variables = text.two_state_variables()
    for register in _WITHOUT_INITIAL_VALUE.findall(translation.data.decode()):
        if (name := local_name(register).removesuffix("$stored")) in variables:
            fault = f"a simulator starts {quoted(name)} at 0, since its type has no x, but Yosys does not; write = 0"
            text.tolerate(options, variables[name], fault, "lets it start at any value")


def _check_ports_and_cells(source: Source, statements: list[list[str]]) -> None:
    ports = Counter(name for words in statements if words[0] in (".inputs", ".outputs") for name in words[1:])
    for name, directions in ports.items():
        if directions > 1:
            raise source.error(None, f"{quoted(name)} is an inout port, which is not supported")
    for keyword, *words in statements:
        if keyword == ".subckt":
            kind = "a latch" if "LATCH" in words[0] else "tri-state" if "TBUF" in words[0] else "not plain logic"
            raise source.error(None, f"the design needs the cell {quoted(words[0])}, which is {kind}")
    if not any(words[0] == ".outputs" and words[1:] for words in statements):
        raise source.error(None, "the top module has no outputs")


def _with_short_names(statements: list[list[str]]) -> str:
    """Yosys's own names, which begin with $, are long and say nothing. They become $1, $2, ...

    One that nothing drives is no fault of the author's: it is what a memory reads past its last address, an x.
    """
    driven = {words[-1] for words in statements if words[0] == ".names"}
    driven |= {words[2] for words in statements if words[0] == ".latch"}
    ports = [name for words in statements if words[0] in (".model", ".inputs", ".outputs") for name in words[1:]]
    short = {name: name for name in (*_CONSTANTS, *ports)} | _register_names(statements)

    def shortened(word: str) -> str:
        if word.startswith("$") and word not in short:
            short[word] = f"${len(short)}" if word in driven else _UNDEFINED
        return short.get(word, word)

    return "".join(" ".join(map(shortened, words)) + "\n" for words in statements)


def _register_names(statements: list[list[str]]) -> dict[str, str]:
    """With an asynchronous reset, `q` is a multiplexer after a register of Yosys's own. That becomes `q$stored`."""
    unnamed = {words[2] for words in statements if words[0] == ".latch" and words[2].startswith("$")}
    names = {}
    for keyword, *signals in statements:
        if keyword == ".names" and not signals[-1].startswith("$"):
            register = next((operand for operand in signals[:-1] if operand in unnamed), None)
            if register is not None:
                names[register] = with_suffix(signals[-1], "$stored")
                unnamed.remove(register)
    return names


def _netlist(translation: Source) -> Netlist:
    source = _Translation(translation.name, translation.data)
    netlist = blif.netlist_of(source, ReadOptions())
    undefined = netlist.undefined()
    if undriven := [one.name for one in undefined if one.matters]:
        others = f", nor {len(undriven) - 1:,} more bit(s)" if len(undriven) > 1 else ""
        raise source.error(None, f"nothing drives {quoted(undriven[0])}{others}: an undriven bit has no value")
    if undefined:
        netlist.drop_dependents(undefined)
    return netlist


def _as_declared(circuit: Circuit, inputs: Iterable[str]) -> Circuit:
    """With only the author's names, and the bits of each port in their places: Yosys lists them from the lowest."""
    widths, places = Counter[str](), {}
    for name in (*inputs, *circuit.outputs):
        if bit := split_bit(name):
            word, index = bit
            if widths[word] != index:
                places[name] = widths[word]
            widths[word] += 1
    names = {name: signal for name, signal in circuit.names.items() if not name.startswith("$")}
    return replace(circuit, names=names, places=places)
