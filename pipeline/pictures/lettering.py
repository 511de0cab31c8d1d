"""Names as a picture writes them: measured, shortened to tags that still differ, and wrapped."""

import importlib.util
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate, count, takewhile
from pathlib import Path
from typing import Any

from PIL import ImageFont

LABEL_SIZE = 11
MAX_TAG_WIDTH = 80  # in pixels, as are all widths here: less than a tile's, so that neighbours' tags both fit
_CUT = "…"
_CONTEXT = 2  # letters kept before the first in which two long names differ
_MEASURING_SIZE = 44
_FOREIGN_WIDTH = 1.1 * LABEL_SIZE  # of a letter that some other font must supply, such as a Chinese one
_NO_LETTER = "\uffff"


@cache
def font(size: int) -> Any:
    """The bold face that Matplotlib ships, found without importing it."""
    spec = importlib.util.find_spec("matplotlib")
    path = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data/fonts/ttf/DejaVuSans-Bold.ttf"
    return ImageFont.truetype(path, size) if path.exists() else ImageFont.load_default(size)


@cache
def _is_in_font(letter: str) -> bool:
    """A font draws the same box for all that it lacks."""
    face = font(_MEASURING_SIZE)
    return letter.isascii() or bytes(face.getmask(letter)) != bytes(face.getmask(_NO_LETTER))


def drawable(text: str, only_our_font: bool = False) -> str:
    """With an escape for each letter that would not show.

    >>> drawable("a\\tb"), drawable("é甲", only_our_font=True)
    ('a\\\\tb', 'é\\\\u7532')
    """

    def shows(letter: str) -> bool:
        return letter.isprintable() and (not only_our_font or _is_in_font(letter))

    return "".join(letter if shows(letter) else ascii(letter)[1:-1] for letter in text)


@cache
def _letter_width(letter: str) -> float:
    if not _is_in_font(letter):
        return _FOREIGN_WIDTH
    return font(_MEASURING_SIZE).getlength(letter) * LABEL_SIZE / _MEASURING_SIZE


def width_of(text: str) -> float:
    return sum(map(_letter_width, text))


def _head(text: str, width: float) -> str:
    """As much of its beginning as fits."""
    return text[: sum(end <= width for end in accumulate(map(_letter_width, text)))]


def shortened(text: str, width: float) -> str:
    """With its middle left out, if it is too wide."""
    if width_of(text) <= width:
        return text
    half = (width - width_of(_CUT)) / 2
    return _head(text, half) + _CUT + _head(text[::-1], half)[::-1]


def wrapped(text: str, width: float) -> Iterator[str]:
    while text:
        line = _head(text, width) or text[0]
        yield line
        text = text[len(line) :]


def tags_of(names: Iterable[str]) -> dict[str, str]:
    """For each drawable name a short tag, which no other has. A short name is its own.

    >>> list(tags_of(["clock", "a_very_long_name[7]", "register_left_enable", "register_right_enable"]).values())
    ['clock', 'a_ver…e[7]', '…r_left_en…', '…r_right_e…']
    """
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[shortened(name, MAX_TAG_WIDTH)].append(name)
    tags = {tag: tag for tag, group in alike.items() if tag in group}
    taken, numbers = set(alike), count(1)
    for shared_tag, group in alike.items():
        start = _letters_in_common(group) - _CONTEXT
        for name in group:
            tag = shared_tag
            if len(group) > 1 and name != shared_tag:
                tag = _excerpt(name, start)
                while tag in taken:
                    ending = f"{_CUT}#{next(numbers)}"
                    tag = _head(name, MAX_TAG_WIDTH - width_of(ending)) + ending
            tags[name] = tag
            taken.add(tag)
    return tags


def _letters_in_common(names: list[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def _excerpt(name: str, start: int) -> str:
    rest = _CUT + name[start:] if start > 0 else name
    return rest if width_of(rest) <= MAX_TAG_WIDTH else _head(rest, MAX_TAG_WIDTH - width_of(_CUT)) + _CUT
