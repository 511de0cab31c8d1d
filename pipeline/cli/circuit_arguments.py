"""Arguments of the commands that read circuits."""

import argparse
from collections.abc import Iterable

from pipeline.cli.arguments import whole_number
from pipeline.core.errors import InputError
from pipeline.formats.io import ReadOptions, quote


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
