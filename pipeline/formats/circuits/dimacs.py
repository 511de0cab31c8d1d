"""DIMACS CNF.

A 0 ends a clause, wherever the lines break. But some published files leave the zeros out, and have one clause on each
line. The header's count of clauses tells the two kinds apart, and is also the only sign that a file is complete.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.formats.circuits.netlist import encode_lines, name_comment, named_literals, network_with_names, with_names
from pipeline.formats.io import ReadOptions, Source, note, note_at, quote
from pipeline.model.circuit import MAX_SIGNALS, Circuit, from_clauses
from pipeline.model.logic import is_negated, variable_of
from pipeline.model.network import tseitin_clauses

_NUMBERS = re.compile(r"[-+0-9\s,]+")
_LITERAL = re.compile(r"[-+]?[0-9]{1,18}")
_EXTENSIONS = (
    (re.compile(r"c\s+(?:p\s+show|ind)(?:\s+\d+)+$", re.I), "a projection set"),
    (re.compile(r"(?:c\s+p\s+weight|w)\s+-?\d+\s+[\d.]", re.I), "a literal weight"),
    (re.compile(r"x\s*-?\d+[-\d\s]*$", re.I), "an XOR clause"),
    (re.compile(r"[ae]\s+\d[\d\s]*$", re.I), "a quantifier"),
)


class _Counts(NamedTuple):
    variables: int
    clauses: int


class _Clause(NamedTuple):
    """A clause, with the line on which it ends."""

    line: int
    literals: list[int]


@dataclass
class _Body:
    """A parsed file. `lines` holds the number of each line and the integers on it, including zeros."""

    header: _Counts | None = None
    lines: list[tuple[int, list[int]]] = field(default_factory=list)
    last_line: int = 0


def read(source: Source, options: ReadOptions) -> Circuit:
    body = _parse_body(source, options)
    variables = _count_variables(source, options, body)
    circuit = from_clauses(variables, (clause.literals for clause in _split_clauses(source, options, body)))
    if b"c sweeplab name " not in source.text:
        return circuit
    named = named_literals(source.text.decode())
    return with_names(circuit, {name: (abs(lit) - 1, lit < 0) for name, lit in named if 0 < abs(lit) <= variables})


def _parse_body(source: Source, options: ReadOptions) -> _Body:
    body, started, ended = _Body(), False, False
    for number, line in source.lines("#"):
        body.last_line = number
        if line[0].isalpha():
            for pattern, feature in _EXTENSIONS:
                if pattern.match(line):
                    raise source.error(number, f"{feature} is not plain CNF, and ignoring it would change answers")
        if line[0] in "cC" or line.startswith("//"):
            continue
        if not started and re.match(r"p[\s,]+\w*[cd]nf\b|p[\s,]+\w+[\s,]+\d", line, re.I):
            body.header, started = _parse_header(source, options, number, line), True
            continue
        if not started and _NUMBERS.fullmatch(line) and line.replace(",", " ").split()[-1:] == ["0"]:
            fault = "this clause does not follow a header 'p cnf VARIABLES CLAUSES'"
            if re.search(rb"^[ \t]*p[ \t,]", source.text, re.I | re.M):
                raise source.error(number, fault)
            options.tolerate(source, number, fault, "reads the clauses without a header")
            started = True
        if not started:
            continue  # a title
        if line[0] == "%":  # SATLIB ends with a line of % and a line of 0
            ended = True
        elif ended and line != "0":
            raise source.error(number, "there is more text after the closing %")
        elif not ended:
            body.lines.append((number, _parse_numbers(source, number, line)))
    if not started:
        raise source.error(None, "there is no header 'p cnf VARIABLES CLAUSES'")
    return body


def _parse_header(source: Source, options: ReadOptions, number: int, line: str) -> _Counts | None:
    words = line.lower().replace(",", " ").split()
    if words[1] != "cnf":
        raise source.error(number, f"{quote('p ' + words[1])} is not plain CNF")
    if len(words) != 4:
        options.tolerate(source, number, f"expected 'p cnf VARIABLES CLAUSES', not {quote(line)}", "ignores it")
        return None
    return _Counts(
        source.number(number, words[2], "the number of variables", MAX_SIGNALS),
        source.number(number, words[3], "the number of clauses", MAX_SIGNALS),
    )


def _parse_numbers(source: Source, number: int, line: str) -> list[int]:
    words = re.split(r"\sc(?:\s|$)", line, maxsplit=1)[0].replace(",", " ").split()
    for word in words:
        if not _LITERAL.fullmatch(word) or word == "-0":
            raise source.error(number, f"{quote(word)} is not a literal")
    return list(map(int, words))


def _count_variables(source: Source, options: ReadOptions, body: _Body) -> int:
    declared = variables = body.header.variables if body.header else 0
    for number, literals in body.lines:
        largest = max(literals, key=abs, default=0)
        if abs(largest) > MAX_SIGNALS:
            raise source.error(number, f"literal {largest} is past the limit of {MAX_SIGNALS:,} variables")
        if body.header and abs(largest) > variables == declared:
            fault = f"literal {largest} is past the header's {declared} variables"
            options.tolerate(source, number, fault, "adds the variables that are used")
        variables = max(variables, abs(largest))
    return variables


def _split_clauses(source: Source, options: ReadOptions, body: _Body) -> list[_Clause]:
    """Divide the numbers into clauses, in the way that agrees with the header's count."""
    closed, unclosed = _split_at_zeros(body)
    promised = body.header.clauses if body.header else None
    if len(closed) == promised and not unclosed:
        return closed

    if closed and not closed[-1].literals and not unclosed:
        stray = closed.pop()
        if len(closed) == promised:
            note_at(
                source, stray.line, f"the header says {promised} clauses, so this last 0 is not read as an empty clause"
            )
            return closed
        if options.lenient:
            note_at(source, stray.line, "this last 0 is not read as an empty clause")
    elif _lines_fit_better(by_lines := _split_at_lines(body), closed, unclosed, promised):
        line = next(number for number, numbers in body.lines if numbers and numbers[-1])
        fault = "this line has no closing 0"
        if not unclosed and _are_run_together(closed, by_lines):
            note_at(
                source,
                line,
                f"{fault}; each line is read as one clause, which gives the {promised} clauses that the header states",
            )
        else:
            counts = f"read as one clause each, the lines give {len(by_lines)}"
            if promised is not None:
                counts += f", and the header says {promised}"
            options.tolerate(source, line, f"{fault} ({counts})", "reads each line as a clause")
        return by_lines

    if unclosed and promised in (None, len(closed) + 1):
        options.tolerate(
            source, unclosed.line, "the last clause has no closing 0, and may be cut short", "keeps that clause"
        )
        return [*closed, unclosed]
    if unclosed:
        options.tolerate(
            source, unclosed.line, "the last clause has no closing 0, and may be cut short", "ignores that clause"
        )
    if promised is not None and len(closed) > promised:
        fault = f"this is clause {promised + 1}, but the header says {promised}"
        options.tolerate(source, closed[promised].line, fault, "reads all the clauses")
    if promised is not None and len(closed) < promised:
        fault = (
            f"the file ends after {len(closed)} of its {promised} clauses, so it is cut short or its header is wrong"
        )
        options.tolerate(source, body.last_line, fault, "reads the clauses that are there")
    return closed


def _split_at_zeros(body: _Body) -> tuple[list[_Clause], _Clause | None]:
    """Return the clauses that end in a 0, and whatever is left after them."""
    closed: list[_Clause] = []
    literals: list[int] = []
    for line, numbers in body.lines:
        for number in numbers:
            if number:
                literals.append(number)
            else:
                closed.append(_Clause(line, literals))
                literals = []
    return closed, _Clause(body.lines[-1][0], literals) if literals else None


def _split_at_lines(body: _Body) -> list[_Clause]:
    """Return a clause for each line, or [] if a line has a 0 anywhere but after its literals."""
    lines = [(line, numbers) for line, numbers in body.lines if numbers]
    if any(0 in numbers[:-1] or not numbers[0] for _, numbers in lines):
        return []
    return [_Clause(line, [number for number in numbers if number]) for line, numbers in lines]


def _lines_fit_better(
    by_lines: list[_Clause], closed: list[_Clause], unclosed: _Clause | None, promised: int | None
) -> bool:
    """Return whether a clause for each line fits the header better than one for each 0, or there is no 0 at all."""
    by_zeros = len(closed) + (unclosed is not None)
    return len(by_lines) > by_zeros and (len(by_lines) == promised or (not closed and by_zeros != promised))


def _are_run_together(closed: list[_Clause], by_lines: list[_Clause]) -> bool:
    """Return whether every clause that spans lines repeats a variable, which a merely wrapped clause would not."""
    on_line = dict(by_lines)
    spanning = (literals for line, literals in closed if literals != on_line[line])
    return all(len(set(map(abs, literals))) < len(literals) for literals in spanning)


def write(circuit: Circuit) -> Iterator[bytes]:
    """Write clauses that make every output true. The inputs are the first variables, and determine the others.

    An asserted gate needs no variable unless it has a name, so a CNF comes out as its own clauses.
    """
    if len(circuit.outputs) > 1:
        note(f"DIMACS has no outputs, so the clauses require all {len(circuit.outputs):,} outputs to be true")
    network, named = network_with_names(circuit)
    goal = network.goal(dict.fromkeys(circuit.outputs, True))
    clauses, number_of = tseitin_clauses(network, goal, named.values())

    def signed(literal: int) -> int:
        return -number_of[variable_of(literal)] if is_negated(literal) else number_of[variable_of(literal)]

    lines = [f"c {name_comment(number, name)}" for number, name in enumerate(circuit.inputs, 1)]
    lines += [f"c {name_comment(signed(literal), name)}" for name, literal in named.items()]
    lines.append(f"p cnf {len(number_of)} {len(clauses)}")
    lines += [" ".join([*(str(signed(literal)) for literal in clause), "0"]) for clause in clauses]
    yield encode_lines(lines)
