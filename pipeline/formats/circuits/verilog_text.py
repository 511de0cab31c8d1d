"""Preprocessed Verilog as tokens: what Yosys must not see, and what it would drop without a word.

A simulator ignores comments and attributes, and Yosys obeys some (`parallel_case`, `translate_off`), so all are
removed. Yosys in turn ignores delays, sensitivity lists and the difference between `=` and `<=` across blocks, so those
are collected here. This is no parser: it finds where statements end, and leaves syntax errors to Yosys.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from pipeline.core.errors import InputError
from pipeline.formats.io import ReadOptions, Source, quote

STDIN = "<stdin>"  # Yosys's name for the source
BLOCK_ATTRIBUTE = "sweeplab_block"
LIST_ATTRIBUTE = "sweeplab_list"

_STRING = r'"(?:\\.|[^"\\\n])*+"'
_COMMENT = r"//.*|/\*(?s:.*?)\*/"
_LITERAL_OR_COMMENT = re.compile(rf"(?P<kept>{_STRING}|\\\S+)|{_COMMENT}")
_LITERAL_OR_HINT = re.compile(
    rf"""(?P<kept>{_STRING}|\\\S+)
    | \(\*(?!\s*\))(?:{_STRING}|[^";])*?\*\)
    | (?<![\w$])(?:unique0?|priority)(?=\s+(?:case[xz]?|if)\b)""",
    re.X,
)
_TOKEN = re.compile(rf"`file_.*|{_STRING}|\\\S+|'[sS]?[bodhBODH]\s*[\w?]+|\d+\.\d+|[\w$]+|[=!]=[=?]?|<<<?=?|[<>]=|\S")
_NAME = re.compile(r"[A-Za-z_\\]")
_ALWAYS = ("always", "always_ff", "always_comb", "always_latch")
_OPENING = {"(", "[", "{", "begin", "case", "casex", "casez"}
_CLOSING = {")", "]", "}", "end", "endcase"}
_ENDINGS = {"function": "endfunction", "task": "endtask", "specify": "endspecify"}
_NETS_AND_GATES = {"assign", "wire", "tri", "wand", "wor", "buf", "not", "and", "nand", "or", "nor", "xor", "xnor"}
_TWO_STATE_TYPES = {"bit", "byte", "shortint", "int", "longint"}


class Assignment(NamedTuple):
    at: int  # the index of its operator among the tokens
    target: str
    is_blocking: bool
    delay: Sequence[str]


class Block(NamedTuple):
    """An `always` block. `events` are the tokens of its sensitivity list, if it has one with no edges and no `*`."""

    keyword: str
    span: range
    events: range | None
    names: set[str]
    nonblocking: set[str]  # the variables that it assigns with <= and never with =


def local_name(name: str) -> str:
    r"""A signal's name without its scope and index, which is how the text and Yosys's output are matched.

    >>> local_name(r"\adder.stage[0].carry[2]")
    'carry'
    """
    return name.removeprefix("\\").rpartition(".")[2].partition("[")[0]


class VerilogText:
    """`text` may hold the `file_push` and `file_pop` lines with which Yosys's preprocessor marks included files."""

    def __init__(self, source: Source, text: str) -> None:
        self.source = source
        for pattern in (_LITERAL_OR_COMMENT, _LITERAL_OR_HINT):
            text = pattern.sub(lambda found: found["kept"] or " " + "\n" * found[0].count("\n"), text)
        self.plain = text
        found = [token for token in _TOKEN.finditer(text) if not token[0].startswith("`file_")]
        self._tokens = [token[0] for token in found]
        self._offsets = [token.start() for token in found]
        self._items = list(self._split())

    def error(self, at: int | None, cause: str) -> InputError:
        """An error that names the file and the line of the token with this index."""
        return self.source.error(*self._located(at, cause))

    def tolerate(self, options: ReadOptions, at: int | None, fault: str, remedy: str) -> None:
        options.tolerate(self.source, *self._located(at, fault), remedy)

    def modules(self) -> dict[str, bool]:
        """The modules, each with whether it is a top module: one that no other module instantiates."""
        declared, used, current = [], set(), ""
        for at, token in enumerate(self._tokens):
            if token == "module":
                current = self._token(at + 1 + (self._token(at + 1) in ("automatic", "static"))).removeprefix("\\")
                declared.append(current)
            elif token.removeprefix("\\") != current and self._is_instance(at):
                used.add(token.removeprefix("\\"))
        return {name: name not in used for name in sorted(declared)}

    @cached_property
    def blocks(self) -> list[Block]:
        tasks = [(self._token(self._subroutine_name(task)), task) for task in self._items_of("task")]
        blocks = []
        for span in self._items_of(*_ALWAYS):
            names = self._names(span)
            spans = [span, *(task for name, task in tasks if name in names)]
            assignments = [assignment for part in spans for assignment in self._assignments(part)]
            nonblocking = {one.target for one in assignments} - {one.target for one in assignments if one.is_blocking}
            blocks.append(Block(self._tokens[span.start], span, self._events(span), names, nonblocking))
        return blocks

    def marked(self, with_lists: bool) -> str:
        """The text with each block's number as an attribute, which Yosys passes on to the block's process.

        With `with_lists`, each sensitivity list also becomes the condition of an `if` that does nothing else, so that
        Yosys works out which bits it names. That text is only for checking, since it describes other logic.
        """
        insertions = []
        for number, block in enumerate(self.blocks):
            insertions.append((block.span.start, f"(* {BLOCK_ATTRIBUTE} = {number} *) "))
            if with_lists and block.events is not None:
                listed = self.plain[self._offsets[block.events.start] : self._offsets[block.events.stop]]
                listed = _TOKEN.sub(lambda token: "," if token[0] == "or" else token[0], listed).replace("\n", " ")
                insertions.append((block.events.stop + 1, f" (* {LIST_ATTRIBUTE} *) if (^{{{listed} }}) ; else "))
        pieces, done = [], 0
        for at, inserted in insertions:
            pieces += [self.plain[done : self._offsets[at]], inserted]
            done = self._offsets[at]
        return "".join([*pieces, self.plain[done:]])

    @property
    def has_behavioural_code(self) -> bool:
        return any(token in (*_ALWAYS, "function", "===", "!==") for token in self._tokens)

    def function_calls(self) -> list[tuple[int, set[str]]]:
        """The statements outside any block that call a function, each with the names in it."""
        functions = {local_name(self._token(self._subroutine_name(span))) for span in self._items_of("function")}
        spans = [span for span in self._items if self._tokens[span.start] not in (*_ALWAYS, *_ENDINGS, "initial")]
        return [(span.start, names) for span in spans if functions & (names := self._names(span))]

    def delayed_nets(self) -> dict[str, int]:
        """The nets whose declaration, continuous assignment or gate has a delay, each with that statement's place."""
        delayed: dict[str, int] = {}
        for span in self._items:
            if self._tokens[span.start] in _NETS_AND_GATES and any(self._tokens[at] == "#" for at in span):
                targets = {assignment.target for assignment in self._assignments(span)}
                delayed |= dict.fromkeys(targets or self._names(span), span.start)
        return delayed

    def two_state_variables(self) -> dict[str, int]:
        """SystemVerilog's variables that start at 0 and not at x, each with the place of its declaration."""
        variables, is_two_state = {}, False
        for at, token in enumerate(self._tokens):
            if token in (*_TWO_STATE_TYPES, ";", ")", "input", "output"):
                is_two_state = token in _TWO_STATE_TYPES and self._token(at + 1) not in (",", ";", ")", "=")
            elif is_two_state and self._token(at + 1) in (",", ";", ")", "[") and _NAME.match(token):
                variables[local_name(token)] = at
        return variables

    def check_event_controls(self) -> None:
        for span in self._items_of("always"):
            if self._token(span.start + 1) != "@":
                cause = "this always block does not begin with an event control, so it has no clock and is not logic"
                raise self.error(span.start, f"{cause}; write always @(posedge CLOCK) or always @*")

    def check_delays(self, options: ReadOptions) -> None:
        """`q <= #1 d` only makes `q` settle later. A delay that suspends a block or reorders writes changes values."""
        for span in self._items_of(*_ALWAYS, "initial", "task"):
            for at in span:
                if self._tokens[at] == "#" and self._tokens[at - 1] != "<=":
                    self.tolerate(options, at, "this delay (#) suspends its block, which logic cannot do", "ignores it")
            delays: dict[str, Sequence[str]] = {}
            for at, target, _, delay in self._assignments(span):
                if delays.get(target) and delays[target] != delay:
                    fault = f"{quote(target)} is assigned with different delays (#), so an earlier value may win"
                    self.tolerate(options, at, fault, "ignores them")
                delays[target] = delay

    def check_memory_files(self) -> None:
        """Yosys applies `$readmemh` before all assignments in `initial` blocks, wherever it is written."""
        modules = [at for at, token in enumerate(self._tokens) if token == "module"]
        spans = self._items_of("initial", "task")
        loads = [(span, at) for span in spans for at in span if self._tokens[at].startswith("$readmem")]
        for span, at in loads:
            memory = local_name(next((self._token(one + 1) for one in self._outermost(at + 2, span.stop, ",")), ""))
            first = max((start for start in modules if start < at), default=0)
            last = min((start for start in modules if start > at), default=len(self._tokens))
            for other in spans:
                for assignment in self._assignments(other) if first < other.start < last else ():
                    if assignment.target == memory and not (other == span and assignment.at > at):
                        cause = f"{quote(memory)} is assigned here and also loaded by {self._tokens[at]}"
                        order = "and Yosys would let the assignment override the file"
                        raise self.error(assignment.at, f"{cause}, {order}; put every word in the file instead")

    def _token(self, at: int) -> str:
        return self._tokens[at] if 0 <= at < len(self._tokens) else ""

    def _names(self, span: range) -> set[str]:
        return {local_name(self._tokens[at]) for at in span if _NAME.match(self._tokens[at])}

    def _items_of(self, *keywords: str) -> list[range]:
        return [span for span in self._items if self._tokens[span.start] in keywords]

    def _is_instance(self, at: int) -> bool:
        """Whether the token is followed by parameters, or by a name and its ports, and is not a block's label."""
        following = self._token(at + 1)
        has_ports = bool(_NAME.match(following)) and self._token(at + 2) in ("(", "[")
        is_label = self._token(at - 1) == ":" and self._token(at - 2) in ("begin", "end")
        return (following == "#" or has_ports) and not is_label

    def _subroutine_name(self, span: range) -> int:
        return next(self._outermost(span.start, span.stop, "(", ";"), span.stop) - 1

    def _outermost(self, start: int, stop: int, *wanted: str) -> Iterator[int]:
        """The places of the wanted tokens that are inside no bracket or block which opens from `start` on."""
        depth = 0
        for at in range(start, stop):
            token = self._tokens[at]
            depth -= token in _CLOSING
            if depth <= 0 and token in wanted:
                yield at
            depth += token in _OPENING

    def _split(self) -> Iterator[range]:
        """The blocks and subroutines, and the pieces between them, which end at a semicolon."""
        start, count = 0, len(self._tokens)
        while start < count:
            token = self._tokens[start]
            if token in _ENDINGS:
                stop = next((at for at in range(start, count) if self._tokens[at] == _ENDINGS[token]), count - 1) + 1
            elif token in (*_ALWAYS, "initial"):
                ends = self._outermost(start, count, ";", "end", "endcase")
                stop = next((at for at in ends if not self._has_else(at)), count - 1) + 1
            else:
                stop = start + 1
                while stop < count and self._tokens[stop - 1] != ";" and not self._begins_item(stop):
                    stop += 1
            yield range(start, stop)
            start = stop

    def _has_else(self, end: int) -> bool:
        """Whether the statement that ends here goes on with `else`, and that is not the `else` of a generate `if`."""
        after = end + (3 if self._token(end + 1) == ":" else 1)
        return self._token(after) == "else" and not self._begins_item(after + 1)

    def _begins_item(self, at: int) -> bool:
        token = self._token(at)
        is_net_or_gate = token in _NETS_AND_GATES and self._token(at - 1) not in ("input", "output", "inout")
        return is_net_or_gate or token in _ENDINGS or token in _ALWAYS or token == "initial"

    def _events(self, span: range) -> range | None:
        first = span.start + 2
        if self._tokens[first - 1 : first + 1] != ["@", "("]:
            return None
        events = range(first + 1, next(self._outermost(first, span.stop, ")"), first))
        tokens = self._tokens[events.start : events.stop]
        is_list = tokens not in ([], ["*"]) and {"posedge", "negedge"}.isdisjoint(tokens)
        return events if is_list and events.stop + 1 < len(self._tokens) else None

    def _assignments(self, span: range) -> Iterator[Assignment]:
        """A comparison with `<=` outside any parentheses is taken for an assignment too."""
        depth = 0
        for at in span:
            token = self._tokens[at]
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            if token == "=" or (token == "<=" and not depth):
                delay: Sequence[str] = ()
                if self._token(at + 1) == "#":
                    closing = self._outermost(at + 2, span.stop, ")") if self._token(at + 2) == "(" else iter(())
                    delay = self._tokens[at + 2 : next(closing, at + 2) + 1]
                yield from (Assignment(at, target, token == "=", delay) for target in self._targets(at))

    def _targets(self, operator: int) -> Iterator[str]:
        """The variables on the left of an assignment, read backwards: `a`, `a[i][j]`, `a.field` or `{a, b[i]}`."""
        braces = brackets = 0
        for at in range(operator - 1, 0, -1):
            token = self._tokens[at]
            brackets += (token == "]") - (token == "[")
            braces += (token == "}") - (token == "{")
            is_name = not brackets and bool(_NAME.match(token))
            if is_name:
                yield local_name(token)
            if token == ";" or (
                not braces and not brackets and (token == "{" or is_name) and self._token(at - 1) != "."
            ):
                return

    def _located(self, at: int | None, cause: str) -> tuple[int | None, str]:
        if at is None:
            return None, cause
        files: list[tuple[str, int]] = []
        file, line = STDIN, 1
        for passed in self.plain[: self._offsets[at]].split("\n")[:-1]:
            if pushed := re.search(r'`file_push "?([^"]*)', passed):
                files.append((file, line))
                file, line = pushed[1], 1
            elif "`file_pop" in passed and files:
                file, line = files.pop()
            else:
                line += 1
        return (line, cause) if file == STDIN else (None, f"in {file}, line {line}: {cause}")
