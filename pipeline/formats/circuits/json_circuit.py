"""CircuitSAT in problem-reductions JSON.

It is satisfied when every assignment holds, and an assignment is a constraint, not a definition. So each
variable is an input, and the one output, `satisfied`, is the conjunction of the assignments.
"""

from typing import Any

from pipeline.formats.circuits.options import ReadOptions
from pipeline.formats.envelope import data_of, fields, items
from pipeline.formats.streams import Source, quoted
from pipeline.model.circuit import Builder, Circuit


def read(source: Source, options: ReadOptions) -> Circuit:
    data = data_of(source, "CircuitSAT", ("circuit", "variables"))
    names = items(source, data["variables"], "variables")
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise source.error(None, "variables must be a list of different names")
    builder, signals = Builder(names), {name: signal for signal, name in enumerate(names)}

    def variable(name: Any, where: str) -> int:
        if not isinstance(name, str) or name not in signals:
            raise source.error(None, f"{where} names {quoted(str(name))}, which is not among the variables")
        return signals[name]

    def expression(node: Any, where: str) -> int:  # as deep as the JSON's limit allows, and no deeper
        op = fields(source, node, ("op",), f"an expression in {where}")["op"]
        kind, content = next(iter(op.items())) if isinstance(op, dict) and len(op) == 1 else (str(op), None)
        if kind == "Var":
            return variable(content, where)
        if kind == "Const" and isinstance(content, bool):
            return builder.constant(content)
        if kind == "Not":
            return builder.negate(expression(content, where))
        if kind in ("And", "Or", "Xor"):
            return builder.gate(kind.lower(), [expression(arg, where) for arg in items(source, content, where)])
        raise source.error(None, f"{where}: {quoted(kind)} is not a valid Var, Const, Not, And, Or or Xor")

    holds = []
    assignments = fields(source, data["circuit"], ("assignments",), "circuit")["assignments"]
    for index, entry in enumerate(items(source, assignments, "assignments")):
        where = f"assignments[{index}]"
        value = expression(fields(source, entry, ("outputs", "expr"), where)["expr"], where)
        for name in items(source, entry["outputs"], f"{where}.outputs"):
            holds.append(builder.negate(builder.gate("xor", (variable(name, where), value))))
    return builder.finish({"satisfied": builder.gate("and", holds)})
