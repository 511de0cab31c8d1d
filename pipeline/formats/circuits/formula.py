"""An infix formula such as `(a & b) | (~a & c)`. Its only output is `out`.

The operators, from tightest to loosest, are NOT, AND, XOR, OR, implication (which groups to the right) and equivalence.
A run of one operator becomes a single gate. The parser keeps its own stack, so parentheses may nest to any depth.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from pipeline.formats.io import ReadOptions, Source, quote
from pipeline.model.circuit import Builder, Circuit

_TOKEN = re.compile(r"([^\W\d]\w*(?:\[\d+\])?)|\w+|&&|\|\||<?(?:--?|==?)>|/\\|\\/|\S")
_SPELLINGS = {
    "not": "~ ! \u00ac not",
    "and": "& && /\\ \u2227 and",
    "xor": "^ \u2295 \u22bb xor",
    "or": "| || \\/ \u2228 or",
    "implies": "-> --> => ==> \u2192 \u21d2 implies",
    "iff": "<-> <--> <=> <==> \u2194 \u21d4 \u2261 iff",
    "true": "1 \u22a4 true",
    "false": "0 \u22a5 false",
    "(": "(",
    ")": ")",
}
_KINDS = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_ALSO_NAMES = ("implies", "iff")  # these words are operators only where an operator is expected
_LEVELS = ("and", "xor", "or", "implies", "iff")
_OPERANDS = ("name", "true", "false")
_CELL = re.compile(r"[hfioxb0-9]+", re.I)  # the cells of a row such as `H | 1 | F`, which would parse as a formula
_DETECTION_BYTES, _DETECTION_TOKENS = 1 << 16, 200


class _Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int


@dataclass
class _Group:
    """One pair of parentheses, with the operands that wait at each level of precedence."""

    negated: bool = False
    waiting: tuple[list[int], ...] = field(default_factory=lambda: tuple([] for _ in _LEVELS))

    def close(self, builder: Builder, value: int, levels: int) -> int:
        """Join `value` with the operands that wait at the tightest `levels`, and return the result."""
        for op, operands in zip(_LEVELS[:levels], self.waiting, strict=False):
            value = _join(builder, op, operands, value) if operands else value
            operands.clear()
        return value


def _join(builder: Builder, op: str, earlier: list[int], last: int) -> int:
    if op == "implies":  # a -> b -> c is ~a | ~b | c
        return builder.gate("or", [*(builder.negate(premise) for premise in earlier), last])
    if op == "iff":  # each <-> is a negated XOR
        return builder.negate(builder.gate("xor", [*earlier, last]), len(earlier) % 2)
    return builder.gate(op, [*earlier, last])


def _tokens(text: str) -> Iterator[_Token]:
    kind = "("
    for number, line in enumerate(text.split("\n"), 1):
        for match in _TOKEN.finditer(line.partition("#")[0]):
            spelling, expects_operator = match[0].lower(), kind in (*_OPERANDS, ")")
            kind = _KINDS.get(spelling, "name" if match[1] else "unknown")
            if spelling in _ALSO_NAMES and not expects_operator:
                kind = "name"
            yield _Token(kind, match[0], number, match.start() + 1)


def has_operator(text: str) -> bool:
    return any(token.kind in (*_LEVELS, "not") for token in _tokens(text[:_DETECTION_BYTES]))


def looks_like_formula(source: Source) -> bool:
    """Return whether the start of the text is well formed, has an operator, and could not be a board."""
    text = source.text[:_DETECTION_BYTES].decode(errors="ignore")
    tokens = list(islice(_tokens(text), _DETECTION_TOKENS))
    expects_operator = False
    for token in tokens:
        if token.kind not in ((*_LEVELS, ")") if expects_operator else (*_OPERANDS, "not", "(")):
            return False
        expects_operator = token.kind in (*_OPERANDS, ")")
    operators = {token.text for token in tokens if token.kind in (*_LEVELS, "not")}
    names = [token.text for token in tokens if token.kind == "name"]
    is_board_row = operators <= {"|", "||"} and all(_CELL.fullmatch(name) for name in names)
    return bool(operators and names) and not is_board_row


def read(source: Source, options: ReadOptions) -> Circuit:
    formula = source.text.decode()
    names = dict.fromkeys(token.text for token in _tokens(formula) if token.kind == "name")
    builder, signals = Builder(names), {name: signal for signal, name in enumerate(names)}
    groups, negated, number = [_Group()], False, None
    value: int | None = None
    for kind, text, number, column in _tokens(formula):
        if value is None and kind == "not":
            negated = not negated
        elif value is None and kind == "(":
            groups.append(_Group(negated))
            negated = False
        elif value is None and kind in _OPERANDS:
            value = builder.negate(signals[text] if kind == "name" else builder.constant(kind == "true"), negated)
            negated = False
        elif value is not None and kind in _LEVELS:
            level = _LEVELS.index(kind)
            groups[-1].waiting[level].append(groups[-1].close(builder, value, level))
            value = None
        elif value is not None and kind == ")" and len(groups) > 1:
            group = groups.pop()
            value = builder.negate(group.close(builder, value, len(_LEVELS)), group.negated)
        else:
            operators = "&, ^, |, ->, <-> or )" if len(groups) > 1 else "&, ^, |, -> or <->"
            wanted = "a name, 0, 1, ~ or (" if value is None else operators
            raise source.error(number, f"expected {wanted} at column {column}, not {quote(text)}")
    if value is None or len(groups) > 1:
        raise source.error(
            number, f"the formula ends where {'an operand' if value is None else 'a closing bracket'} should follow"
        )
    return builder.finish({"out": groups[0].close(builder, value, len(_LEVELS))})
