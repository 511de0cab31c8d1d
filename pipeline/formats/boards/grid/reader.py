"""A plain grid, from its text to a board or a full layout.

    spelling    emoji, floats and named cells become plain symbols
    listing     the rows of a Python or NumPy listing become lines
    prose       comments, rules and titles go
    parts       one board is chosen, if there are several
    sizes       size and total lines are read
    labels      row and column labels go
    notations   the symbols get their meaning

Each step reads what is clear. What could as well be an honest board is read as one, with a note that names
the option that settles it.
"""

from collections.abc import Callable
from functools import partial

from pipeline.base.errors import InputError
from pipeline.boards.board import Board
from pipeline.formats.boards import rows, several
from pipeline.formats.boards.grid import ctf, labels, listing, notations, parts, prose, sizes, spelling
from pipeline.formats.boards.grid.attempt import GridAttempt, LabelSides
from pipeline.formats.boards.layouts import Minefield
from pipeline.formats.boards.rows import Line
from pipeline.formats.notes import note
from pipeline.formats.streams import Source

GridReader = Callable[[GridAttempt, list[Line]], Board | Minefield]

_AS_WE_WRITE = rows.Notation(covered=b"?h", flag=b"f")
_PARTS_TRIED = 20
_PAST_DOUBT = 10  # labels along a side this long would include a 9, which is no cell


def read(source: Source, format: str | None, sides: LabelSides | None, game: int | None) -> Board | Minefield:
    """With no `format`, the notation is told from the symbols, or the ambiguity is reported."""
    attempt = GridAttempt(source, format, sides)
    if sides in (None, "none") and game is None and (board := _at_once(attempt)) is not None:
        return board
    content = _read(attempt, game)
    for message in attempt.notes:
        note(message)
    return content


def _at_once(attempt: GridAttempt) -> Board | None:
    """A file that is only rows, and leaves nothing in doubt, needs none of the steps."""
    if attempt.format in (None, "text", "csv"):
        cells = rows.rectangle(attempt.source.text, 0, _AS_WE_WRITE)
        if cells is not None and min(cells.shape) >= _PAST_DOUBT and cells.min() < 0:
            return Board(cells)
    return ctf.whole(attempt) if attempt.format in (None, "ctf") else None


def _read(attempt: GridAttempt, game: int | None) -> Board | Minefield:
    if (lines := ctf.spaced_lines(attempt)) is not None:
        return _chosen(attempt, lines, set(), game, ctf.read)
    lines = spelling.plain_lines(attempt)
    if listed := listing.boards(attempt, lines):
        board = listed[several.chosen(attempt.source, [board[0][0] for board in listed], game)]
        attempt.labels = attempt.labels or "none"
        prose.rules(attempt, board)
        return _one_grid(attempt, board, is_listing=True)
    lines = prose.without_comments(attempt, lines)
    rules = prose.rules(attempt, lines)
    frame = {number for number, line in lines if number in rules and prose.is_frame(line)}
    lines = parts.without_end_mark([line for line in lines if line[0] not in rules] if rules else lines)
    return _chosen(attempt, lines, frame, game, _one_grid)


def _chosen(
    attempt: GridAttempt, lines: list[Line], frame: set[int], game: int | None, read_one: GridReader
) -> Board | Minefield:
    """Lines that make one grid are read as one, whatever their gaps, unless `game` asks for a part."""
    source, split = attempt.source, partial(parts.split, attempt, lines, frame)
    if not lines:
        return read_one(attempt, lines)
    if game is not None:
        found = split()
        return read_one(attempt, found[several.chosen(source, [part[0][0] for part in found], game)])
    try:
        content = read_one(attempt, lines)
    except InputError as error:
        raise _diagnosis(attempt, split(), read_one, _with_doubt(attempt, error)) from None
    has_gaps = lines[-1][0] - lines[0][0] >= len(lines)
    took_all_lines = isinstance(content, Board) and content.rows == len(lines)  # size lines too, if they are such
    if (has_gaps or (took_all_lines and sizes.numbers_in(lines[0][1]))) and len(found := split()) > 1:
        remedy = f"if they are {len(found)} boards, choose one with --game 1 to {len(found)}"
        attempt.note(found[1][0][0], f"the rows above and from here on were read as one board; {remedy}")
    return content


def _with_doubt(attempt: GridAttempt, error: InputError) -> InputError:
    """Labels that were read as cells may be what went wrong."""
    doubt = next((note for note in attempt.notes if "--labels" in note), None)
    return error if doubt is None else InputError(f"{error}. Also, {doubt.removeprefix(attempt.source.name + ', ')}")


def _diagnosis(attempt: GridAttempt, found: list[list[Line]], read_one: GridReader, error: InputError) -> InputError:
    """Why the lines are not one board. That they are several, if each part is a board by itself."""
    if len(found) == 1:
        return error
    are_whole = min(map(len, found)) > 1
    for part in found[:_PARTS_TRIED]:
        try:
            read_one(attempt.fresh(), part)
        except InputError as own_error:
            return own_error if are_whole else error
    if are_whole:
        return several.choice_needed(attempt.source, [part[0][0] for part in found])
    return InputError(f"{error}; if these are {len(found)} boards, choose one with --game 1 to {len(found)}")


def _one_grid(attempt: GridAttempt, lines: list[Line], is_listing: bool = False) -> Board | Minefield:
    source = attempt.source
    titles, table, statements = _sorted(attempt, lines)
    size = None if is_listing else sizes.size_line(attempt, table)
    body = table[size.lines :] if size else table
    if not (size and size.measures(body)) or attempt.labels in ("left", "both"):
        body = labels.removed(attempt, titles, body, has_size=size is not None)
    prose.check_titles(attempt, titles, table)
    prose.check_first_row(attempt, body, is_at_top=body[0] == table[0])
    cells = [(number, _symbols(source, number, line)) for number, line in body]
    if all(line.endswith((b",", b";")) for _, line in body):
        attempt.notes.append(f"{source.name}: every row ends in an empty field, which was dropped")

    used = notations.symbols_in(cells)
    is_hakank = size is not None and size.is_hakank
    name = attempt.format or notations.told(attempt, cells, used, is_hakank)
    advice = notations.advice(name, cells, used, is_spaced=b" " in body[-1][1])
    values = rows.cells_of(source, cells, notations.NOTATIONS[name], None, advice)
    total = sizes.stated_total(attempt, size, statements, values.shape)
    if name != "layout":
        if name in ("hakank", "minesweepr") and b"*" in used and not used.strip(b"*.-_"):
            attempt.note(cells[0][0], "there are no clues, so this may be a full layout; --format layout reads it so")
        return Board(values, total)
    layout = notations.layout_of(attempt, values, cells, used)
    if total not in (None, layout.mines.sum()):
        raise source.error(lines[0][0], f"the total is given as {total} mines, but the layout has {layout.mines.sum()}")
    return layout


def _symbols(source: Source, number: int, line: bytes) -> bytes:
    if not any(map(line.__contains__, rows.SEPARATORS)):
        return line
    return rows.symbols(source, number, spelling.without_codes(line))


def _sorted(attempt: GridAttempt, lines: list[Line]) -> tuple[list[Line], list[Line], list[Line]]:
    """The titles, the table, and the statements of its size or total above and below it."""
    end = len(lines)
    while end and sizes.is_statement(attempt, lines[end - 1][1]):
        end -= 1
    start = prose.table_start(attempt, lines[:end])
    while start < end - 1 and sizes.is_statement(attempt, lines[start][1]):
        start += 1 + prose.table_start(attempt, lines[start + 1 : end])
    titles = [line for line in lines[:start] if not sizes.is_statement(attempt, line[1])]
    statements = [line for line in lines[:start] if sizes.is_statement(attempt, line[1])] + lines[end:]
    return titles, lines[start:end], statements
