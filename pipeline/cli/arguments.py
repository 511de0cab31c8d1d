"""Arguments that several commands share, and the functions that turn their values into boards and options."""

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
from pipeline.formats.io import ReadOptions, Source
from pipeline.model.board import Board


def whole_number(text: str) -> int:
    """Parse a whole number from 0 up, which may be written in the form 1e9."""
    try:
        value = int(text) if text.isdecimal() else float(text)
    except ValueError:
        value = -1
    if not 0 <= value < math.inf or value % 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 0")
    return int(value)


def numbers(count: int) -> Callable[[str], tuple[int, ...]]:
    """Return a parser of `count` whole numbers that are separated by commas."""

    def parse(text: str) -> tuple[int, ...]:
        if text.count(",") != count - 1:
            raise argparse.ArgumentTypeError(f"{text!r} is not {count} whole numbers separated by commas")
        return tuple(map(whole_number, text.split(",")))

    return parse


def _game_number(text: str) -> int | str:
    return text if text == "all" else whole_number(text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=math.inf,
        help="stop the whole command after this time, with exit status 3",
    )


def add_input_format(parser: argparse.ArgumentParser, formats: Iterable[str]) -> None:
    meaning = "the input's format, by default detected from its content (choices: %(choices)s)"
    parser.add_argument("--format", metavar="FORMAT", choices=list(formats), help=meaning)


def add_output_format(parser: argparse._ActionsContainer, formats: Iterable[str]) -> None:
    meaning = "the output's format, by default chosen by the file's suffix (choices: %(choices)s)"
    parser.add_argument("--to", metavar="FORMAT", choices=list(formats), help=meaning)


def add_options(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("--option", metavar="NAME=VALUE", action="append", default=[], help=meaning)


def parse_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the `--option` arguments by name. A value is read as JSON if it can be, and otherwise as a string."""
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


# Boards.


def add_board(parser: argparse.ArgumentParser, name: str = "BOARD", formats: Iterable[str] = READERS) -> None:
    """Add the board argument, and the options that say how to read it."""
    formula = "" if formats is READERS else " a formula,"
    meaning = f"a file,{formula} a game ID of Simon Tatham's Mines, or - for standard input"
    parser.add_argument("board", metavar=name, help=meaning)
    add_input_format(parser, formats)
    group = parser.add_argument_group("reading a board")
    total = group.add_mutually_exclusive_group()
    total.add_argument("--mines", metavar="K", type=whole_number, help="set the mine total, flags included")
    total.add_argument("--ignore-total", action="store_true", help="ignore the mine total in the file")
    group.add_argument(
        "--click", metavar="ROW,COL", type=numbers(2), help="the first click on a mine layout, counted from 0"
    )
    group.add_argument(
        "--game",
        metavar="N",
        type=_game_number,
        help="read the Nth board of a file; with 'all', blank lines do not separate boards",
    )
    group.add_argument("--labels", choices=LABELS, help="the sides of a plain grid that hold labels instead of cells")


def add_solving(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `solve`, `infer` and `count` share."""
    add_board(parser)
    parser.add_argument(
        "--no-presolve", dest="presolve", action="store_false", help="do not simplify the constraints first"
    )
    add_timeout(parser)
    add_json(parser)


def add_memory(parser: argparse.ArgumentParser, default_mb: int) -> None:
    meaning = "refuse an exact count that would need more memory (default: %(default)s)"
    parser.add_argument("--memory-mb", metavar="MB", type=whole_number, default=default_mb, help=meaning)


def load_board(args: argparse.Namespace) -> Board:
    """Read the board that the arguments of `add_board` describe."""
    return load_board_from(board_source(args.board), args)


def load_board_from(source: Source, args: argparse.Namespace) -> Board:
    """Parse a board from a source that has been read already, with the options of `add_board`."""
    if source.name.endswith(circuit_file.SUFFIX):
        board_name = source.name.removesuffix(circuit_file.SUFFIX)
        raise InputError(f"{source.name} only accompanies a board; give {board_name} instead")
    if holds_circuit(source, args.format):
        raise InputError(f"{source.name} is a circuit, not a board; `sweeplab reduce` turns it into a board")
    board = parse_board(source, args.format, args.click, args.game, args.labels)
    return board.with_mines(args.mines) if args.ignore_total or args.mines is not None else board


def load_circuit_file(board: Board, path: str) -> circuit_file.CircuitFile | None:
    """Return the circuit file beside a board file, or None if there is none. One that is unusable gives a warning."""
    announce("reading the board's circuit")
    try:
        return circuit_file.read(board, path)
    except InputError as error:
        warnings.warn(f"{error}; continuing without it", stacklevel=1)
        return None


# Circuits.


def add_read_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading a circuit")
    group.add_argument(
        "--lenient",
        action="store_true",
        help="accept a file that looks truncated, a wrong header, or Verilog that a simulator may read differently",
    )
    group.add_argument(
        "--frames", metavar="K", type=whole_number, help="unroll a sequential circuit over K clock cycles"
    )
    group.add_argument("--top", metavar="MODULE", help="the Verilog module or BLIF model to read")


def read_options(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(args.format, args.lenient, args.frames, args.top)
