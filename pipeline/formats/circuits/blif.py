"""BLIF: covers, latches and subcircuits, flattened into one netlist.

The signal `s` inside a copy of the model `half` is called `half:N/s`, where N numbers the copies in the design.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import count

from pipeline.formats.circuits.blif_syntax import BlifModel, Subcircuit, models_in
from pipeline.formats.circuits.naming import Nets, nets_of
from pipeline.formats.circuits.netlist import BUFFER, Netlist
from pipeline.formats.circuits.options import ReadOptions, remark, unknown_top
from pipeline.formats.streams import Source, quoted
from pipeline.model.circuit import MAX_SIGNALS, Circuit
from pipeline.model.sequential import Design

_CONSTANTS = {"$false": False, "$true": True}  # Yosys may leave out their definitions
_Models = Mapping[str, BlifModel]


def read(source: Source, options: ReadOptions) -> Design:
    return netlist_of(source, options).design()


def netlist_of(source: Source, options: ReadOptions) -> Netlist:
    models = models_in(source, options)
    top = _top(source, models, options.top)
    if not top.outputs:
        raise source.error(None, "the model has no .outputs")
    _check_hierarchy(source, models, top)

    netlist = Netlist(source, options, _CONSTANTS)
    for line, name in top.inputs:
        netlist.add_input(line, name)
    for line, name in top.outputs:
        netlist.add_output(line, name)
    pending, numbers = deque([(top, "")]), count()
    while pending:
        model, prefix = pending.popleft()
        _add_logic(netlist, model, prefix)
        if options.against and model.exdc:
            _add_dont_cares(source, options, netlist, model, model.exdc, is_top=model is top)
        for subcircuit in model.subcircuits:
            inner, inner_prefix = models[subcircuit.model], f"{subcircuit.model}:{next(numbers)}/"
            _connect(source, netlist, subcircuit, inner, prefix, inner_prefix)
            pending.append((inner, inner_prefix))
    for line, name in top.clocks:
        if not netlist.defines(name):
            netlist.add_input(line, name)
    return netlist


def _top(source: Source, models: _Models, wanted: str | None) -> BlifModel:
    """By default the first model that no other one uses."""
    if not models:
        raise source.error(None, "there is no .model, .inputs or .outputs line")
    if wanted is not None:
        if wanted not in models:
            raise unknown_top(source, "model", wanted, models)
        return models[wanted]
    used = {subcircuit.model for model in models.values() for subcircuit in model.subcircuits}
    roots = [model for model in models.values() if model.name not in used and not model.is_black_box]
    if len(roots) > 1:
        first, second = quoted(roots[0].name), quoted(roots[1].name)
        remark(source, None, f"reading the model {first}; --top picks another, such as {second}")
    return roots[0] if roots else next(iter(models.values()))


def _check_hierarchy(source: Source, models: _Models, top: BlifModel) -> None:
    """Every model under `top` must be there and not contain itself, and the flat netlist must be within the limit."""
    uses: dict[str, list[str]] = {}
    pending = [top]
    while pending:
        model = pending.pop()
        if model.is_black_box:
            raise source.error(model.line, f"the model {quoted(model.name)} is a black box, with no logic")
        if model.name not in uses:
            uses[model.name] = [subcircuit.model for subcircuit in model.subcircuits]
            pending += [_model_of(source, models, subcircuit) for subcircuit in model.subcircuits]
    try:
        bottom_up = list(TopologicalSorter(uses).static_order())
    except CycleError as cycle:
        looped = models[cycle.args[1][0]]
        raise source.error(looped.line, f"the model {quoted(looped.name)} contains itself") from None
    sizes: dict[str, int] = {}
    for model in (models[name] for name in bottom_up):
        inside = sum(1 + len(subcircuit.wiring) + sizes[subcircuit.model] for subcircuit in model.subcircuits)
        sizes[model.name] = len(model.gates) + len(model.latches) + inside
        if sizes[model.name] > MAX_SIGNALS:
            raise source.error(model.line, f"flattened, the model is past the limit of {MAX_SIGNALS:,} signals")


def _model_of(source: Source, models: _Models, subcircuit: Subcircuit) -> BlifModel:
    if subcircuit.model not in models:
        is_yosys_cell = subcircuit.model.startswith("$")
        hint = "; in Yosys, run 'techmap; async2sync; dffunmap' before write_blif" if is_yosys_cell else ""
        raise source.error(subcircuit.line, f"the file has no model {quoted(subcircuit.model)}{hint}")
    return models[subcircuit.model]


def _add_logic(netlist: Netlist, model: BlifModel, prefix: str) -> None:
    defined = {gate.name for gate in model.gates}

    def flat(name: str) -> str:
        return name if name in _CONSTANTS and name not in defined else prefix + name

    for line, name, operands, logic in model.gates:
        netlist.add_gate(line, flat(name), [flat(operand) for operand in operands], logic)
    for line, name, stored, reset, clocking in model.latches:
        flat_clocking = clocking._replace(signal=flat(clocking.signal)) if clocking else None
        netlist.add_flip_flop(line, flat(name), flat(stored), reset, flat_clocking)


def _add_dont_cares(
    source: Source, options: ReadOptions, netlist: Netlist, model: BlifModel, exdc: BlifModel, is_top: bool
) -> None:
    """The network reads the model's inputs and latches, and has its own copy of every name that it defines."""
    if not is_top or exdc.latches or exdc.subcircuits:
        fault = "a don't-care network can be compared only if it is in the top model and consists of .names"
        options.tolerate(source, exdc.line, fault, "leaves it out")
        return
    own = {gate.name: f"exdc {gate.name}" for gate in exdc.gates}  # No name in a file can hold a space.
    for line, name, operands, logic in exdc.gates:
        netlist.add_gate(line, own[name], [own.get(operand, operand) for operand in operands], logic)
    outputs, next_states = {name for _, name in model.outputs}, {latch.next for latch in model.latches}
    named = [(gate.line, gate.name) for gate in exdc.gates if gate.name in outputs or gate.name in next_states]
    for line, name in exdc.outputs or named:
        if name in outputs and name not in next_states:
            netlist.add_dont_care(line, name, own.get(name, f"exdc {name}"))
        else:
            kind = "the input of a latch" if name in next_states else "not an output of the model"
            fault = f"{quoted(name)} is {kind}, so its don't-cares cannot be compared"
            options.tolerate(source, line, fault, "leaves them out")


def _connect(
    source: Source, netlist: Netlist, subcircuit: Subcircuit, inner: BlifModel, prefix: str, inner_prefix: str
) -> None:
    inputs = {name for _, name in (*inner.inputs, *inner.clocks)}
    outputs = {name for _, name in inner.outputs}
    for port, signal in subcircuit.wiring.items():
        if port in inputs:
            netlist.add_gate(subcircuit.line, inner_prefix + port, [prefix + signal], BUFFER)
        elif port in outputs:
            netlist.add_gate(subcircuit.line, prefix + signal, [inner_prefix + port], BUFFER)
        else:
            raise source.error(subcircuit.line, f"the model {quoted(inner.name)} has no port {quoted(port)}")


def write(circuit: Circuit) -> Iterator[bytes]:
    nets = nets_of(circuit, "BLIF", forbidden=r"[\s#\x00-\x1f]|\\$")
    lines = [".model circuit"]
    if circuit.inputs:
        lines.append(" ".join([".inputs", *nets.signals[: len(circuit.inputs)]]))
    lines.append(" ".join([".outputs", *nets.outputs]))
    for signal, (op, args) in enumerate(circuit.gates, len(circuit.inputs)):
        lines += _covers(nets, op, [nets.signals[arg] for arg in args], nets.signals[signal])
    lines += [f".names {name} {alias}\n1 1" for alias, name in nets.aliases]
    yield "".join(f"{line}\n" for line in [*lines, ".end"]).encode(errors="replace")


def _covers(nets: Nets, op: str, operands: list[str], name: str) -> Iterator[str]:
    """The cover of a wide XOR would be exponential, so it is written two operands at a time."""
    if op != "xor":
        operands = list(dict.fromkeys(operands))
    waiting = deque(operands)
    for part in range(len(operands) - 2 if op == "xor" else 0):
        waiting.append(nets.fresh(f"{name}_{part}"))
        yield f".names {waiting.popleft()} {waiting.popleft()} {waiting[-1]}\n01 1\n10 1"
    yield " ".join([".names", *waiting, name])
    if op == "and":
        yield f"{'1' * len(waiting)} 1".lstrip()
    elif op == "not":
        yield "0 1"
    elif op == "xor" and len(waiting) == 2:
        yield "01 1\n10 1"
    elif waiting:
        yield f"{'0' * len(waiting)} 0"
