"""Arguments that several commands share."""

import argparse
import json
import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from pipeline.core.errors import InputError
from pipeline.core.progress import announce
from pipeline.formats import circuit_file
from pipeline.formats.boards.files import LABELS, READERS, board_source, parse_board
from pipeline.formats.detection import holds_circuit
from pipeline.formats.io import ReadOptions, Source, quote
from pipeline.model.board import Board


def whole_number(text: str) -> int:
    """Also in the form 1e9."""
    try:
        value = int(text) if text.isdecimal() else float(text)
    except ValueError:
        value = -1
    if not 0 <= value < math.inf or value % 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(value)


def _game(text: str) -> int | str:
    return text if text == "all" else whole_number(text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def numbers(count: int) -> Callable[[str], tuple[int, ...]]:
    def parse(text: str) -> tuple[int, ...]:
        if text.count(",") != count - 1:
            raise argparse.ArgumentTypeError(f"{text!r} is not {count} whole numbers with commas between")
        return tuple(map(whole_number, text.split(",")))

    return parse


def add_output_format(parser: argparse.ArgumentParser, formats: Iterable[str]) -> None:
    choices = list(formats)
    parser.add_argument("--to", metavar="FORMAT", choices=choices, help=f"{', '.join(choices)} (default: by suffix)")


def add_input_format(parser: argparse.ArgumentParser, formats: Iterable[str]) -> None:
    choices = list(formats)
    parser.add_argument(
        "--format", metavar="FORMAT", choices=choices, help=f"{', '.join(choices)} (default: by content)"
    )


def add_board(parser: argparse.ArgumentParser, name: str = "BOARD", formats: Iterable[str] = READERS) -> None:
    parser.add_argument(
        "board", metavar=name, help="a file, a game ID of Simon Tatham's Mines, or - for standard input"
    )
    add_input_format(parser, formats)
    parser.add_argument("--click", metavar="ROW,COL", type=numbers(2), help="the first click on a full layout, from 0")
    parser.add_argument(
        "--game", metavar="N", type=_game, help="which of a file's boards, from 1; all joins a grid with gaps"
    )
    parser.add_argument("--labels", choices=LABELS, help="the sides of a plain grid that hold labels or a size")
    total = parser.add_mutually_exclusive_group()
    total.add_argument("--mines", metavar="K", type=whole_number, help="the mine total, flags included")
    total.add_argument("--ignore-total", action="store_true", help="drop the mine total in the file")


def board_from(args: argparse.Namespace) -> Board:
    return board_in(board_source(args.board), args)


def board_in(source: Source, args: argparse.Namespace) -> Board:
    if holds_circuit(source, args.format):
        raise InputError(f"{source.name} is a circuit, not a board; `sweeplab reduce` makes a board of it")
    board = parse_board(source, args.format, args.click, args.game, args.labels)
    return board.with_mines(args.mines) if args.ignore_total or args.mines is not None else board


def way_back(board: Board, path: str) -> circuit_file.CircuitFile | None:
    announce("reading the board's circuit")
    try:
        return circuit_file.read(board, path)
    except InputError as error:
        warnings.warn(f"{error}; going on without it", stacklevel=1)
        return None


def add_question(parser: argparse.ArgumentParser) -> None:
    """What `solve`, `infer` and `count` all take."""
    add_board(parser)
    parser.add_argument("--no-presolve", dest="presolve", action="store_false", help="work on the raw constraints")
    add_timeout(parser)
    add_json(parser)


def add_memory(parser: argparse.ArgumentParser, default_mb: int) -> None:
    meaning = "the most that exact counting may take; it refuses beforehand (default: %(default)s)"
    parser.add_argument("--memory-mb", metavar="MB", type=whole_number, default=default_mb, help=meaning)


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=math.inf,
        help="for the whole command; then exit with status 3",
    )


def add_options(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("--option", metavar="NAME=VALUE", action="append", default=[], help=meaning)


def options_from(args: argparse.Namespace) -> dict[str, Any]:
    options = {}
    for option in args.option:
        name, equals, text = option.partition("=")
        if not equals:
            raise InputError(f"--option takes NAME=VALUE, not {option!r}")
        try:
            options[name] = json.loads(text)
        except ValueError:
            options[name] = text
    return options


# Arguments of the commands that read circuits.


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading a circuit")
    group.add_argument(
        "--lenient",
        action="store_true",
        help="read on where the file may be cut short, its header is wrong, or Verilog may not match a simulator",
    )
    group.add_argument("--frames", metavar="K", type=whole_number, help="unroll flip-flops over K clock cycles")
    group.add_argument("--top", metavar="MODULE", help="the Verilog module or BLIF model to read")


def reading_from(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(args.format, args.lenient, args.frames, args.top)


def required_from(assertions: Iterable[str]) -> dict[str, int]:
    """
    >>> required_from(["carry", "y=9", "a=0x1f", "b=0b10"])
    {'carry': 1, 'y': 9, 'a': 31, 'b': 2}
    """
    required: dict[str, int] = {}
    for assertion in assertions:
        name, text = assertion.rsplit("=", 1) if "=" in assertion else (assertion, "1")
        try:
            value = int(text) if text.isdecimal() else int(text, 0)
        except ValueError:
            forms = "0 or 1, or for a word a number such as 9, 0x1f or 0b101"
            raise InputError(f"--assert {quote(assertion)}: the value must be {forms}") from None
        if required.setdefault(name, value) != value:
            raise InputError(f"--assert gives {name!r} both values")
    return required
