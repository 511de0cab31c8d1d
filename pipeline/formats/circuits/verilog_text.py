"""Preprocessed Verilog as tokens: remove what Yosys must not see, and find what it would silently drop.

A simulator ignores comments and attributes, but Yosys obeys some (`parallel_case`, `translate_off`), so all of them are
removed. Yosys in turn ignores delays, sensitivity lists and the difference between `=` and `<=` across blocks, so those
are collected here.

This is not a parser, and it leaves syntax errors to Yosys. It only divides the tokens into *items*. An item is an
`always` or `initial` block, a function, a task, or whatever else runs up to the next semicolon:

    wire t;  assign t = a & b;  always @(t) begin y = t; z = a; end
    -------  -----------------  -----------------------------------

Throughout, `at` is the index of a token, and a *span* is a range of such indices.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from pipeline.core.errors import InputError
from pipeline.formats.io import ReadOptions, Source, quote

STDIN = "<stdin>"  # Yosys's name for the source
# The attributes by which `verilog_processes` finds blocks and sensitivity lists in Yosys's output.
BLOCK_ATTRIBUTE = "sweeplab_block"
LIST_ATTRIBUTE = "sweeplab_list"

_STRING = r'"(?:\\.|[^"\\\n])*+"'
_COMMENT = r"//.*|/\*(?s:.*?)\*/"
# These two match what is to be removed. A string or an escaped name matches too, as `kept`, to protect its content.
_LITERAL_OR_COMMENT = re.compile(rf"(?P<kept>{_STRING}|\\\S+)|{_COMMENT}")
_LITERAL_OR_HINT = re.compile(
    rf"""(?P<kept>{_STRING}|\\\S+)
    | \(\*(?!\s*\))(?:{_STRING}|[^";])*?\*\)
    | (?<![\w$])(?:unique0?|priority)(?=\s+(?:case[xz]?|if)\b)""",
    re.X,
)
_TOKEN = re.compile(
    rf"""`file_.*                        # a mark of the preprocessor
    | {_STRING}
    | \\\S+                              # an escaped name
    | '[sS]?[bodhBODH]\s*[\w?]+          # the base and the digits of a number
    | \d+\.\d+ | [\w$]+
    | [=!]=[=?]? | <<<?=? | [<>]=        # operators that must not be taken for = or <=
    | \S""",
    re.X,
)
_NAME = re.compile(r"[A-Za-z_\\]")
_ALWAYS = ("always", "always_ff", "always_comb", "always_latch")
_OPENING = {"(", "[", "{", "begin", "case", "casex", "casez"}
_CLOSING = {")", "]", "}", "end", "endcase"}
_END_KEYWORDS = {"function": "endfunction", "task": "endtask", "specify": "endspecify"}
_NETS_AND_GATES = {"assign", "wire", "tri", "wand", "wor", "buf", "not", "and", "nand", "or", "nor", "xor", "xnor"}
_TWO_STATE_TYPES = {"bit", "byte", "shortint", "int", "longint"}


class _Assignment(NamedTuple):
    at: int  # the index of its operator
    target: str
    is_blocking: bool
    delay: Sequence[str]  # the tokens after its #, if it has one


class Block(NamedTuple):
    """An `always` block."""

    keyword: str
    span: range
    events: range | None  # its sensitivity list, if it has one without edges or `*`
    names: set[str]  # all that it mentions
    nonblocking: set[str]  # the variables that it assigns with <= and never with =


def local_name(name: str) -> str:
    r"""Return a signal's name without its scope and index, by which the text is matched with Yosys's output.

    >>> local_name(r"\adder.stage[0].carry[2]")
    'carry'
    """
    return name.removeprefix("\\").rpartition(".")[2].partition("[")[0]


class VerilogText:
    """A design's tokens. `text` may hold the `file_push` and `file_pop` lines that mark included files."""

    def __init__(self, source: Source, text: str) -> None:
        self.source = source
        for pattern in (_LITERAL_OR_COMMENT, _LITERAL_OR_HINT):
            text = pattern.sub(lambda found: found["kept"] or " " + "\n" * found[0].count("\n"), text)
        self.plain = text
        found = [token for token in _TOKEN.finditer(text) if not token[0].startswith("`file_")]
        self._tokens = [token[0] for token in found]
        self._offsets = [token.start() for token in found]
        self._items = list(self._split_items())

    def error(self, at: int | None, cause: str) -> InputError:
        """Return an error that names the file and the line of a token."""
        return self.source.error(*self._locate(at, cause))

    def tolerate(self, options: ReadOptions, at: int | None, fault: str, remedy: str) -> None:
        options.tolerate(self.source, *self._locate(at, fault), remedy)

    # What the design contains

    def modules(self) -> dict[str, bool]:
        """Return the modules, each with whether it is a top module: one that no other module instantiates."""
        declared, used, current = [], set(), ""
        for at, token in enumerate(self._tokens):
            name = token.removeprefix("\\")
            if token == "module":
                has_lifetime = self._token(at + 1) in ("automatic", "static")
                current = self._token(at + 2 if has_lifetime else at + 1).removeprefix("\\")
                declared.append(current)
            elif name != current and self._is_instance(at):
                used.add(name)
        return {name: name not in used for name in sorted(declared)}

    @cached_property
    def blocks(self) -> list[Block]:
        """The `always` blocks. A block's assignments include those of the tasks that it calls."""
        tasks = [(self._subroutine_name(task), task) for task in self._items_of("task")]
        blocks = []
        for span in self._items_of(*_ALWAYS):
            names = self._names(span)
            called = [task for name, task in tasks if name in names]
            assignments = [assignment for part in (span, *called) for assignment in self._assignments(part)]
            assigned = {assignment.target for assignment in assignments}
            blocking = {assignment.target for assignment in assignments if assignment.is_blocking}
            blocks.append(
                Block(self._tokens[span.start], span, self._sensitivity_list(span), names, assigned - blocking)
            )
        return blocks

    def annotate(self, with_lists: bool) -> str:
        """Return the text with each block's number as an attribute, which Yosys copies to the block's process.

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
        """Return the first token and the names of each item that calls a function outside any block."""
        functions = {local_name(self._subroutine_name(span)) for span in self._items_of("function")}
        spans = [span for span in self._items if self._tokens[span.start] not in (*_ALWAYS, *_END_KEYWORDS, "initial")]
        return [(span.start, names) for span in spans if functions & (names := self._names(span))]

    def delayed_nets(self) -> dict[str, int]:
        """Return the nets whose declaration, assignment or gate has a delay, each with that item's first token."""
        delayed: dict[str, int] = {}
        for span in self._items:
            if self._tokens[span.start] in _NETS_AND_GATES and any(self._tokens[at] == "#" for at in span):
                targets = {assignment.target for assignment in self._assignments(span)}
                delayed |= dict.fromkeys(targets or self._names(span), span.start)
        return delayed

    def two_state_variables(self) -> dict[str, int]:
        """Return SystemVerilog's variables that start at 0 rather than x, each with the token that declares it."""
        variables, is_two_state = {}, False
        for at, token in enumerate(self._tokens):
            if token in (*_TWO_STATE_TYPES, ";", ")", "input", "output"):
                is_two_state = token in _TWO_STATE_TYPES and self._token(at + 1) not in (",", ";", ")", "=")
            elif is_two_state and self._token(at + 1) in (",", ";", ")", "[") and _NAME.match(token):
                variables[local_name(token)] = at
        return variables

    # Checks that need only the text

    def check_event_controls(self) -> None:
        """Refuse an `always` block that does not begin with `@`, as in the sequential circuits of LGSynth91."""
        for span in self._items_of("always"):
            if self._token(span.start + 1) != "@":
                cause = (
                    "this always block does not begin with an event control, so it is neither clocked nor combinational"
                )
                raise self.error(span.start, f"{cause}; write always @(posedge CLOCK) or always @*")

    def check_delays(self, options: ReadOptions) -> None:
        """Refuse a delay that suspends a block or reorders writes. `q <= #1 d` is fine: `q` only settles later."""
        for span in self._items_of(*_ALWAYS, "initial", "task"):
            for at in span:
                if self._tokens[at] == "#" and self._tokens[at - 1] != "<=":
                    self.tolerate(
                        options, at, "this delay (#) suspends its block, which a circuit cannot do", "ignores it"
                    )
            delays: dict[str, Sequence[str]] = {}
            for at, target, _, delay in self._assignments(span):
                if delays.get(target) and delays[target] != delay:
                    fault = (
                        f"{quote(target)} is assigned with different delays (#), so an earlier assignment may take"
                        " effect last"
                    )
                    self.tolerate(options, at, fault, "ignores them")
                delays[target] = delay

    def check_memory_files(self) -> None:
        """Refuse an assignment to a memory that `$readmemh` also loads, unless it follows the load in its block.

        Yosys applies the file before all assignments in `initial` blocks, wherever the call is written.
        """
        spans = self._items_of("initial", "task")
        loads = [(span, at) for span in spans for at in span if self._tokens[at].startswith("$readmem")]
        for load_span, load in loads:
            comma = next(self._outermost(load + 2, load_span.stop, ","), None)  # $readmemh(FILE, MEMORY)
            if comma is None:
                continue
            memory, module = local_name(self._token(comma + 1)), self._module_around(load)
            for span in (span for span in spans if span.start in module):
                for assignment in self._assignments(span):
                    follows_load = span == load_span and assignment.at > load
                    if assignment.target == memory and not follows_load:
                        cause = f"{quote(memory)} is assigned here and also loaded by {self._tokens[load]}"
                        order = "and Yosys would let the assignment override the file"
                        raise self.error(assignment.at, f"{cause}, {order}; put every word in the file instead")

    # Finding the structure in the tokens

    def _token(self, at: int) -> str:
        """Return a token, or "" beyond either end of the text."""
        return self._tokens[at] if 0 <= at < len(self._tokens) else ""

    def _names(self, span: range) -> set[str]:
        return {local_name(self._tokens[at]) for at in span if _NAME.match(self._tokens[at])}

    def _items_of(self, *keywords: str) -> list[range]:
        return [span for span in self._items if self._tokens[span.start] in keywords]

    def _module_around(self, at: int) -> range:
        starts = [index for index, token in enumerate(self._tokens) if token == "module"]
        first = max((start for start in starts if start < at), default=0)
        return range(first + 1, min((start for start in starts if start > at), default=len(self._tokens)))

    def _is_instance(self, at: int) -> bool:
        """Return whether the token names a module to instantiate: parameters, or a name and ports, follow it."""
        following = self._token(at + 1)
        has_ports = bool(_NAME.match(following)) and self._token(at + 2) in ("(", "[")
        is_label = self._token(at - 1) == ":" and self._token(at - 2) in ("begin", "end")
        return (following == "#" or has_ports) and not is_label

    def _subroutine_name(self, span: range) -> str:
        """Return the name of a function or task, which stands before its arguments or its first semicolon."""
        return self._token(next(self._outermost(span.start, span.stop, "(", ";"), span.stop) - 1)

    def _outermost(self, start: int, stop: int, *wanted: str) -> Iterator[int]:
        """Yield the indices of the wanted tokens, except inside a bracket or block that opens from `start` on."""
        depth = 0
        for at in range(start, stop):
            token = self._tokens[at]
            depth -= token in _CLOSING
            if depth <= 0 and token in wanted:
                yield at
            depth += token in _OPENING

    def _split_items(self) -> Iterator[range]:
        """Yield the span of each item in turn."""
        start = 0
        while start < len(self._tokens):
            stop = self._last_token_of_item(start) + 1
            yield range(start, stop)
            start = stop

    def _last_token_of_item(self, start: int) -> int:
        keyword, count = self._tokens[start], len(self._tokens)
        if keyword in _END_KEYWORDS:
            ends = (at for at in range(start, count) if self._tokens[at] == _END_KEYWORDS[keyword])
        elif keyword in (*_ALWAYS, "initial"):  # a block is one statement
            ends = (at for at in self._outermost(start, count, ";", "end", "endcase") if not self._has_else(at))
        else:
            ends = (at for at in range(start, count) if self._tokens[at] == ";" or self._begins_item(at + 1))
        return next(ends, count - 1)

    def _has_else(self, end: int) -> bool:
        """Return whether the statement that ends here continues with `else`, other than that of a generate `if`."""
        after = end + (3 if self._token(end + 1) == ":" else 1)  # past the label in `end : name`
        return self._token(after) == "else" and not self._begins_item(after + 1)

    def _begins_item(self, at: int) -> bool:
        token = self._token(at)
        is_net_or_gate = token in _NETS_AND_GATES and self._token(at - 1) not in ("input", "output", "inout")
        return is_net_or_gate or token in _END_KEYWORDS or token in _ALWAYS or token == "initial"

    def _sensitivity_list(self, span: range) -> range | None:
        """Return the span inside `always @(...)`, unless it is `*` or has an edge."""
        first = span.start + 2  # the parenthesis in `always @(`
        if self._tokens[first - 1 : first + 1] != ["@", "("]:
            return None
        events = range(first + 1, next(self._outermost(first, span.stop, ")"), first))
        tokens = self._tokens[events.start : events.stop]
        is_list = tokens not in ([], ["*"]) and {"posedge", "negedge"}.isdisjoint(tokens)
        return events if is_list and events.stop + 1 < len(self._tokens) else None

    def _assignments(self, span: range) -> Iterator[_Assignment]:
        """Yield an assignment for each target. A comparison with `<=` outside all brackets counts as one too."""
        depth = 0
        for at in span:
            token = self._tokens[at]
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            if token == "=" or (token == "<=" and not depth):
                delay = self._delay(at + 1, span.stop)
                yield from (_Assignment(at, target, token == "=", delay) for target in self._targets(at))

    def _delay(self, at: int, stop: int) -> Sequence[str]:
        """Return the tokens of the delay that starts here, as in `#1` or `#(N + 1)`, without the `#`."""
        if self._token(at) != "#":
            return ()
        first = last = at + 1
        if self._token(first) == "(":
            last = next(self._outermost(first, stop, ")"), first)
        return self._tokens[first : last + 1]

    def _targets(self, operator: int) -> Iterator[str]:
        """Yield the variables on the left of an assignment, from right to left: `a`, `a[i]`, `a.x` or `{a, b}`."""
        braces = brackets = 0
        for at in range(operator - 1, 0, -1):
            token = self._tokens[at]
            brackets += (token == "]") - (token == "[")
            braces += (token == "}") - (token == "{")
            is_name = not brackets and bool(_NAME.match(token))
            if is_name:
                yield local_name(token)
            is_start = not braces and not brackets and (token == "{" or is_name) and self._token(at - 1) != "."
            if is_start or token == ";":
                return

    def _locate(self, at: int | None, cause: str) -> tuple[int | None, str]:
        """Return the line of a token and the cause. In an included file, the cause names the place instead."""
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
