"""The check behind `sweeplab convert FILE FILE`: would converting the file in place lose anything?"""

import os
import re

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike
from pipeline.formats import problem_json
from pipeline.formats.boards.files import parse_board, parse_content
from pipeline.formats.boards.saved_games import Minefield
from pipeline.formats.circuits.files import parse_circuit
from pipeline.formats.detection import holds_circuit
from pipeline.formats.io import MAX_BOARD_BYTES, LabelSides, ReadOptions, Source, collect_notes, quote, read_source

_COMMENT = re.compile(rb"(?:#|^[ \t]*+c(?=\s)|^%|//)[^\n]*\w[^\n]*", re.M)
_OWN_LINES = re.compile(rb"^(?:Position: \d+ rows x \d+ columns|Mines: \d+)$", re.M)  # our headings of a plain grid
# Two letters that cannot both be cells, or the start of a comment.
_WORD = re.compile(rb"[acdgj-np-wyz][a-z]|[a-z][acdegj-np-wyz]|^(?:%|//)", re.I | re.M)


def find_loss(
    path: PathLike, content: bytes, format: str | None = None, labels: LabelSides | None = None
) -> str | None:
    """Describe what the file holds that `content` does not, or return None if nothing would be lost.

    `format` and `labels` say how to read the file. The new content is read with no options, as it will be later.
    """
    old, new = read_source(path, MAX_BOARD_BYTES), Source(os.fspath(path), content)
    if old.data == content:
        return None
    is_circuit = holds_circuit(old, format)
    try:
        with collect_notes() as notes:
            original = (
                parse_circuit(old, ReadOptions(format)) if is_circuit else parse_content(old, format, None, labels)
            )
    except InputError:
        return "it holds more data than was read with these options"
    if isinstance(original, Minefield) or getattr(original, "mine_layout", None) is not None:
        return "its mine layout would be lost"
    is_json = not old.is_binary and problem_json.find_object(old) is not None
    if notes and (is_circuit or not is_json):  # a JSON board's only note is about flags, which are kept
        return f"it may hold more than was read ({notes[0]})"
    if not old.is_binary and (comment := _find_lost_text(old, content, is_circuit, is_json)):
        return f"the text {quote(comment)} would be lost"
    try:
        with collect_notes():
            read_back = parse_circuit(new, ReadOptions()) if holds_circuit(new, None) else parse_board(new)
    except InputError:
        return "the new content could not be read back"
    if read_back == original:
        return None
    if getattr(original, "mines", None) != getattr(read_back, "mines", None) and type(original) is type(read_back):
        return "its mine total would change"
    return f"the new content would not be the same {'circuit' if is_circuit else 'board'}"


def _find_lost_text(old: Source, content: bytes, is_circuit: bool, is_json: bool) -> bytes | None:
    """Return the first comment or title that the new content lacks."""
    text = old.text[: problem_json.find_object(old)] if is_json else old.text
    if is_circuit:
        return next((comment[0] for comment in _COMMENT.finditer(text) if comment[0] not in content), None)
    text = _OWN_LINES.sub(b"", text)
    word = _WORD.search(text)
    return word and text[text.rfind(b"\n", 0, word.start()) + 1 :].partition(b"\n")[0]
