"""Detect whether a file holds a board or a circuit, and which circuit format it is in.

Every board passes through here too, so this module imports none of the large circuit readers. The format of a board is
detected in `boards/files.py`.
"""

import re

from pipeline.core.errors import unknown
from pipeline.formats import problem_json
from pipeline.formats.boards import files as boards
from pipeline.formats.circuits import formula
from pipeline.formats.io import Source, suffix_of

CIRCUIT_FORMATS = ("dimacs", "bench", "blif", "aiger", "pla", "verilog", "json", "formula")
VERILOG_MARK = b"# sweeplab: a netlist made from Verilog\n"  # the first line of what `verilog.translate` returns
CIRCUIT_SUFFIXES = {
    ".cnf": "dimacs",
    ".dimacs": "dimacs",
    ".bench": "bench",
    ".blif": "blif",
    ".aag": "aiger",
    ".aig": "aiger",
    ".pla": "pla",
    ".v": "verilog",
    ".sv": "verilog",
}
INLINE = "the formula"  # the name of a source that was given in place of a path
_HEAD_BYTES = 1 << 20  # a header comes within this many bytes
_SIGNATURES = re.compile(
    rb"""^[ \t]*+(?:
        (?P<dimacs>p[ \t,]+\w*[cd]nf\b) | (?P<bench>(?:in|out)put[ \t]*\() | (?P<aiger>a[ai]g[ \t,]+\d)
        | (?P<pla>(?:\.model\b.*\n\s*+)?\.(?:i|o|mv)[ \t,]+\d) | (?P<blif>\.(?:model|inputs|outputs|names)\b)
    )""",
    re.I | re.M | re.X,
)
_FENCE_WITHIN = 16  # bytes, which leaves room for a byte-order mark and blank lines
_FENCED = re.compile(rb"(?P<before>\s*+)```\w*+(?P<body>.*\n)```\s*+", re.S)
_MODULE = re.compile(rb"^[ \t]*+(?:\(\*.*\*\)[ \t]*+)?module\s++(?:\\\S++|[\w$]++)\s*+(?:[(#;]|/[/*]|import\b)", re.M)

FORMATS = tuple(dict.fromkeys([*boards.READERS, *CIRCUIT_FORMATS]))


def holds_circuit(source: Source, format: str | None) -> bool:
    """Return whether the source is a circuit rather than a board. `format` is the one that the user named, if any."""
    if format not in (None, *FORMATS):
        raise unknown("format", format, FORMATS)
    return circuit_format(source) is not None if format in (None, "json") else format in CIRCUIT_FORMATS


def circuit_format(source: Source) -> str | None:
    """Return the circuit format of the source, or None unless it is clearly a circuit."""
    if source.data.startswith(b"aig "):
        return "aiger"
    if source.data.startswith(VERILOG_MARK):
        return "verilog"
    if source.is_binary:
        return None
    source = strip_outer_fence(source)
    signature = _SIGNATURES.search(source.text, 0, _HEAD_BYTES)
    if _MODULE.search(source.text, 0, signature.start() if signature else _HEAD_BYTES) and (
        not signature or b"endmodule" in source.text
    ):
        return "verilog"
    if signature:
        return signature.lastgroup
    if problem_json.find_object(source) is not None:
        return "json" if b'"circuit"' in source.text else None
    if source.name == INLINE:
        return "formula"
    return CIRCUIT_SUFFIXES.get(suffix_of(source.name)) or ("formula" if formula.looks_like_formula(source) else None)


def format_to_read(source: Source, format: str | None) -> str:
    """Return the format of a source that must be a circuit. In doubt, let the likeliest reader report the error."""
    if not source.data.strip():
        raise source.error(None, "the input is empty")
    format = format or circuit_format(source)
    if format is None and source.text and not source.is_binary:  # `text` raises an error for a NUL byte
        if problem_json.find_object(source) is not None:
            format = "json"
        elif re.search("[&|^~\u00ac\u2227\u2228\u2295\u2192\u2194]|->", source.text.decode()):
            format = "formula"
    if format is None:
        raise source.error(
            None,
            "this is not a circuit in a known format (if it is a board, use `sweeplab solve`); --format takes"
            f" {', '.join(CIRCUIT_FORMATS)}",
        )
    if format not in CIRCUIT_FORMATS:
        raise unknown("circuit format", format, CIRCUIT_FORMATS)
    return format


def strip_outer_fence(source: Source) -> Source:
    """Remove a Markdown code fence that encloses the whole text. Line numbers stay the same."""
    fenced = _FENCED.fullmatch(source.text) if b"```" in source.data[:_FENCE_WITHIN] and not source.is_binary else None
    return Source(source.name, fenced["before"] + fenced["body"]) if fenced else source
