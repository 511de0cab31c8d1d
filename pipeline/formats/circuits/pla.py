"""Espresso's PLA format: a table of cubes, each with a mark for every output.

An output is 1 on its on-set and 0 everywhere else, don't-cares included, as ABC reads it. A miter also gets the
don't-care set. As in Espresso, a minterm that is listed in both the on-set and the don't-care set is a don't-care.
"""

from dataclasses import dataclass, field

from pipeline.formats.circuits.netlist import product
from pipeline.formats.io import ReadOptions, Source, note_at, quote
from pipeline.model.circuit import MAX_SIGNALS, Builder, Circuit

_SYNONYMS = str.maketrans("234", "-01", " \t|,")
_TYPES = ("f", "fd", "fr", "fdr", "r", "dr")  # which sets the table lists: f on, d don't-care, r off
_SIZES = {".i": "the number of inputs", ".o": "the number of outputs", ".p": "the number of cubes"}
_LABELS = {".ilb": ".i", ".ob": ".o"}
_IGNORED = (".model", ".pair")
_REFUSED = {
    **dict.fromkeys((".mv", ".label", ".symbolic", ".symbolic-output"), "multiple-valued logic"),
    **dict.fromkeys((".kiss", ".s", ".r"), "a state table"),
}


@dataclass
class _Table:
    sizes: dict[str, int] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)
    type: str = "fd"
    rows: list[str] = field(default_factory=list)
    is_closed: bool = False

    def lacks_names(self, keyword: str) -> bool:
        return len(self.labels[keyword]) < self.sizes[_LABELS[keyword]]

    def names(self, keyword: str, letter: str) -> list[str]:
        """Return the names of the inputs or the outputs. Unlabelled ports get the names that ABC gives them."""
        count = self.sizes[_LABELS[keyword]]
        digits = len(str(count - 1))
        return self.labels.get(keyword) or [f"{letter}{index:0{digits}}" for index in range(count)]


def read(source: Source, options: ReadOptions) -> Circuit:
    table = _parse_table(source, options)
    inputs, outputs = table.names(".ilb", "x"), table.names(".ob", "z")
    builder = Builder(inputs)

    def sums(marks: str, negated: bool = False) -> dict[str, int]:
        """Build, for each output, the OR of the cubes that give it one of these marks."""
        terms: dict[str, list[int]] = {name: [] for name in outputs}
        for row in table.rows:
            if members := [name for name, mark in zip(outputs, row[len(inputs) :], strict=True) if mark in marks]:
                term = product(builder, range(len(inputs)), row[: len(inputs)])
                for name in members:
                    terms[name].append(term)
        return {name: builder.negate(builder.combine("or", listed), negated) for name, listed in terms.items()}

    values = sums("1") if "f" in table.type else sums("0-" if "d" in table.type else "0", negated=True)
    lists_dont_cares = "d" in table.type and any("-" in row[len(inputs) :] for row in table.rows)
    leaves_rest_open = table.type in ("fr", "fdr")
    dont_cares = {}
    if options.against:
        sets = [sums("-")] if lists_dont_cares else []
        sets += [sums("01", negated=True)] if leaves_rest_open else []
        dont_cares = {name: builder.combine("or", [one[name] for one in sets]) for name in outputs if sets}
    elif lists_dont_cares:
        note_at(source, None, "an output is read as 0 where the table gives only a don't-care")
    elif leaves_rest_open:
        note_at(source, None, "an output is read as 0 on inputs that are in neither its on-set nor its off-set")
    return builder.finish(values, dont_cares=dont_cares)


def _parse_table(source: Source, options: ReadOptions) -> _Table:
    table, row, number = _Table(), "", None
    labelling: str | None = None  # .ilb or .ob, while its names run on over further lines
    for number, line in source.lines("#"):
        if table.is_closed:
            if line.lower() not in (".e", ".end"):
                raise source.error(number, "there is more text after the closing .e")
        elif line.startswith("."):
            if row:
                raise source.error(number, "the cube above is incomplete")
            keyword, *words = line.removesuffix("\\").replace(",", " ").split()
            _apply_keyword(source, number, table, keyword.lower(), words)
            labelling = keyword.lower() if keyword.lower() in _LABELS else None
        elif labelling and table.lacks_names(labelling) and line.translate(_SYNONYMS).strip("01-~"):
            table.labels[labelling] += line.removesuffix("\\").split()
        elif table.sizes:  # anything above the sizes is a title
            row, labelling = _extend_cube(source, number, table, row, line), None
            if len(row) == table.sizes[".i"] + table.sizes[".o"]:
                table.rows.append(row)
                row = ""
    _check_ports(source, table)
    if row:
        options.tolerate(source, number, "the file ends in the middle of a cube", "ignores that cube")
    if table.sizes.get(".p", len(table.rows)) != len(table.rows):
        fault = f"there are {len(table.rows)} cubes, but .p says {table.sizes['.p']}"
        options.tolerate(source, number, fault, "reads the cubes that are there")
    elif ".p" not in table.sizes and not table.is_closed:
        note_at(
            source, None, "there is neither a .p nor a .e line, so sweeplab cannot tell whether the file is complete"
        )
    return table


def _apply_keyword(source: Source, line: int, table: _Table, keyword: str, words: list[str]) -> None:
    if keyword in _SIZES:
        if keyword in table.sizes or len(words) != 1:
            raise source.error(line, f"expected {keyword} once, with {_SIZES[keyword]}")
        table.sizes[keyword] = source.number(line, words[0], _SIZES[keyword], MAX_SIGNALS)
    elif keyword in _LABELS:
        if _LABELS[keyword] not in table.sizes:
            raise source.error(line, f"{keyword} comes before {_LABELS[keyword]}")
        table.labels[keyword] = words
    elif keyword == ".type":
        table.type = " ".join(words).lower()
        if table.type not in _TYPES:
            raise source.error(line, f"the type is {quote(table.type)}, and not one of {', '.join(_TYPES)}")
    elif keyword in (".e", ".end"):
        table.is_closed = True
    elif keyword == ".phase":
        note_at(source, line, ".phase is a hint for a minimiser, so it is ignored and no output is inverted")
    elif keyword in _REFUSED:
        raise source.error(line, f"{keyword} stands for {_REFUSED[keyword]}, which is not supported")
    elif keyword not in _IGNORED:
        raise source.error(line, f"{quote(keyword)} is not a PLA keyword that sweeplab knows")


def _extend_cube(source: Source, line: int, table: _Table, row: str, text: str) -> str:
    """Append a line's marks to `row`, since a cube may span several lines."""
    if not table.sizes.keys() >= {".i", ".o"}:
        raise source.error(line, "a cube comes before .i and .o")
    inputs, outputs = table.sizes[".i"], table.sizes[".o"]
    marks = text.translate(_SYNONYMS)
    input_marks = marks[: max(0, inputs - len(row))]
    if len(row) + len(marks) > inputs + outputs or input_marks.strip("01-") or marks.strip("01-~"):
        raise source.error(
            line,
            f"expected {inputs} input characters (0, 1 or -) and {outputs} output characters (0, 1, - or ~), not"
            f" {quote(text)}",
        )
    return row + marks


def _check_ports(source: Source, table: _Table) -> None:
    if ".i" not in table.sizes or not table.sizes.get(".o"):
        raise source.error(None, "the numbers of inputs and outputs are missing: '.i INPUTS' and '.o OUTPUTS'")
    for keyword, names in list(table.labels.items()):
        count = table.sizes[_LABELS[keyword]]
        if not len(names) == len(set(names)) == count:
            note_at(
                source, None, f"{keyword} does not give {count} different names, so those ports are numbered instead"
            )
            del table.labels[keyword]
