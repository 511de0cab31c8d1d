"""The `sweeplab` command: its entry point, the table of subcommands, and the exit statuses.

The subcommands are grouped into the modules `runs`, `boards`, `circuits`, `play` and `tiles`. Each has two functions
there:

    configure_NAME(parser)    declares its arguments
    NAME_command(args)        runs it and returns the exit status; the docstring is its `--help` text

Start-up is most of the time that a small command takes. So only the module of the chosen command is imported, and a
slow import that only some of a module's commands need is made inside their functions.
"""

import argparse
import atexit
import errno
import gc
import importlib
import math
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pipeline.cli import console
from pipeline.core.errors import SweeplabError, unknown
from pipeline.core.progress import announce

# The module that defines each command, and its line in `sweeplab --help`.
COMMANDS = {
    "run": ("runs", "run an experiment and write its report"),
    "report": ("runs", "check stored results, and write their tables and figures"),
    "status": ("runs", "show the progress of a run"),
    "compare": ("runs", "compare the answers, sizes and times of two runs"),
    "trend": ("runs", "find regressions across nightly runs"),
    "replay": ("runs", "run stored trials again"),
    "reproduce": ("runs", "run a recorded study again from its folder, and compare the results"),
    "export": ("runs", "write stored instances as a benchmark set"),
    "reduce": ("circuits", "turn a circuit into a board"),
    "solve": ("boards", "find a placement of mines that fits a board"),
    "infer": ("boards", "list the cells that are certainly safe or certainly mines"),
    "count": ("boards", "count the placements that fit a board"),
    "check": ("boards", "check the proof of an answer with an independent checker"),
    "render": ("boards", "draw a board"),
    "play": ("play", "play whole games, and measure a player's win rate"),
    "tiles": ("tiles", "check and draw a layout's tiles, or search for a new tile"),
    "generate": ("circuits", "write one instance of a generator to a file"),
    "convert": ("circuits", "write a board or a circuit in another format"),
}
# New objects before the first garbage collection, and between later ones. At Python's default, a sixth of a short
# command's CPU time goes on searching freshly imported libraries for cycles.
_FIRST_GC_THRESHOLD, _GC_THRESHOLD = 300_000, 50_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status. An error is printed as one line on standard error."""
    started = time.monotonic()
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    # Arrow's own allocator keeps what it frees, which would double the memory of a long run and its report.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    atexit.register(gc.freeze)  # skips the garbage collection at exit, which is a tenth of a short run
    if _lower_gc_threshold not in gc.callbacks:
        gc.set_threshold(_FIRST_GC_THRESHOLD)
        gc.callbacks.append(_lower_gc_threshold)
    console.replace_closed_streams()
    try:
        with warnings.catch_warnings(), console.show_progress_line(started):
            warnings.showwarning = _show_note
            has_command = arguments and not arguments[0].startswith("-")
            status = _run_command(arguments[0], arguments[1:], started) if has_command else _print_overview(arguments)
            sys.stdout.flush()
            return status
    except SweeplabError as error:
        console.print_message(str(error))
        return error.exit_status
    except MemoryError:
        console.print_message("out of memory")
        return 3
    except KeyboardInterrupt:
        console.print_message("interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        is_closed = error.errno == errno.EBADF and sys.__stdout__ is None
        console.print_message("cannot write standard output: it is closed" if is_closed else str(error))
        return 2
    finally:
        console.discard_unwritable_output()


def _lower_gc_threshold(*_: object) -> None:
    gc.set_threshold(_GC_THRESHOLD)


def _show_note(message: Warning | str, *_: Any, **__: Any) -> None:
    console.print_message(f"note: {message}")


def load_command(name: str) -> tuple[Callable[[argparse.Namespace], int], argparse.ArgumentParser]:
    """Import a command, and return its function and its argument parser."""
    from inspect import cleandoc

    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    module = importlib.import_module(f"{__name__}.{COMMANDS[name][0]}")
    command = getattr(module, f"{name}_command")
    description, heading, examples = cleandoc(command.__doc__ or "").partition("examples:")
    parser = _make_parser(f"sweeplab {name}", description.rstrip(), heading + examples)
    getattr(module, f"configure_{name}")(parser)
    return command, parser


def _run_command(name: str, arguments: Sequence[str], started: float) -> int:
    """Parse a command's arguments and run it, within its `--timeout` if it has one."""
    announce("starting")
    command, parser = load_command(name)
    args = parser.parse_intermixed_args(arguments)
    run = partial(_run_guarded, command, args, may_replace_input=name == "convert")
    timeout_s = getattr(args, "timeout", math.inf)
    return run() if timeout_s == math.inf else console.run_with_timeout(timeout_s, started, run)


def _run_guarded(
    command: Callable[[argparse.Namespace], int], args: argparse.Namespace, may_replace_input: bool
) -> int:
    """Run a command that must not write over its inputs, unless `may_replace_input` and nothing would be lost."""
    from pipeline.formats import overwrite_guard  # loads NumPy

    find_loss = None
    if may_replace_input:
        from pipeline.formats import in_place  # loads every reader

        find_loss = partial(in_place.find_loss, format=args.format, labels=args.labels)
    with overwrite_guard.protect_inputs(find_loss):
        return command(args)


def _make_parser(name: str, description: str, examples: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        name,
        description=description,
        epilog=examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def _print_overview(arguments: Sequence[str]) -> int:
    """Handle a command line that names no command: `--help`, `--version`, or nothing."""
    from importlib.metadata import version

    description = "Turn circuits into Minesweeper boards, solve the boards, and check the answers.\n\ncommands:"
    description += "".join(f"\n  {name:10}{summary}" for name, (_, summary) in COMMANDS.items())
    description += "\n\nexit status:\n  0  an answer was found\n  1  a check failed\n  2  the input was bad"
    description += "\n  3  a limit was reached, or a run is incomplete"
    examples = "examples:\n  sweeplab run experiment=demo\n  sweeplab solve --help"
    parser = _make_parser("sweeplab", description, examples)
    parser.usage = "sweeplab COMMAND ..."
    parser.add_argument("--version", action="version", version=f"sweeplab {version('sweeplab')}")
    parser.parse_args(arguments)
    parser.print_help(sys.stderr)
    return 2
