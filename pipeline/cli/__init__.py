"""The `sweeplab` command: arguments in, text out."""

import argparse
import atexit
import errno
import gc
import importlib
import inspect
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
from pipeline.cli.console import say
from pipeline.core.errors import SweeplabError, unknown
from pipeline.core.progress import announce

# The `sweeplab` command. Each subcommand is a module with `configure` and `run`, imported only when used.


COMMANDS = {
    "run": "run an experiment and write its report",
    "report": "check stored results, and write their tables and figures",
    "status": "say how far a run has got",
    "compare": "set two runs side by side",
    "trend": "follow verdicts, coverage and times across nights",
    "replay": "repeat stored trials",
    "export": "write stored instances as a benchmark set",
    "reduce": "turn a circuit into a board",
    "solve": "find a placement of mines that fits a board",
    "infer": "list the cells that are certainly safe or certainly mines",
    "count": "count the placements that fit a board",
    "check": "check the proof of an answer, with somebody else's checker",
    "render": "draw a board",
    "tiles": "check a layout's tiles and draw them, or search for a new one",
    "generate": "write one instance of a generator to a file",
    "convert": "write a board in another format, or its constraints for another solver",
}
_GROUPS = {
    "run": "runs",
    "report": "runs",
    "status": "runs",
    "compare": "runs",
    "trend": "runs",
    "replay": "runs",
    "export": "runs",
    "solve": "boards",
    "infer": "boards",
    "count": "boards",
    "check": "boards",
    "render": "boards",
    "reduce": "circuits",
    "generate": "circuits",
    "convert": "circuits",
    "tiles": "tiles",
}


def main(arguments: Sequence[str] | None = None) -> int:
    started = time.monotonic()
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    # Arrow's own allocator keeps what it frees, which would double the memory of a long run and its report.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    atexit.register(gc.freeze)  # or Python searches all of pandas for cycles as it exits, a tenth of a short run
    console.stand_in_for_closed()
    try:
        with warnings.catch_warnings(), console.shown_if_slow(started):
            warnings.showwarning = _show_note
            status = _dispatch(arguments, started)
            sys.stdout.flush()
            return status
    except SweeplabError as error:
        say(str(error))
        return error.exit_status
    except MemoryError:
        say("out of memory")
        return 3
    except KeyboardInterrupt:
        say("interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        is_closed = error.errno == errno.EBADF and sys.__stdout__ is None
        say("cannot write standard output: it is closed" if is_closed else str(error))
        return 2
    finally:
        console.drop_unwritable()


def _show_note(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"note: {message}")


def _dispatch(arguments: Sequence[str], started: float) -> int:
    if not arguments or arguments[0].startswith("-"):
        return _overview(arguments)
    name = arguments[0]
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    announce("starting")
    module = importlib.import_module(f"{__package__}.{_GROUPS[name]}")
    command = getattr(module, f"{name}_command")
    description, _, examples = inspect.cleandoc(command.__doc__).partition("\n\nexamples:\n")
    parser = _parser(f"sweeplab {name}", description, [line.strip() for line in examples.splitlines()])
    getattr(module, f"configure_{name}")(parser)
    args = parser.parse_intermixed_args(arguments[1:])
    run = partial(_guarded, command, args, may_replace_input=name == "convert")
    if getattr(args, "timeout", math.inf) == math.inf:
        return run()
    from pipeline.cli.console import run_within

    return run_within(args.timeout, started, run)


def _guarded(run: Callable[[argparse.Namespace], int], args: argparse.Namespace, may_replace_input: bool) -> int:
    from pipeline.formats import overwrite_guard  # not at the top, since it loads NumPy

    judge = None
    if may_replace_input:
        from pipeline.formats import in_place  # which loads every reader

        judge = partial(in_place.find_loss, format=args.format, labels=args.labels)
    with overwrite_guard.protect_inputs(judge):
        return run(args)


def _parser(name: str, description: str | None, examples: Sequence[str]) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        name,
        description=description,
        epilog="examples:" + "".join(f"\n  {example}" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def _overview(arguments: Sequence[str]) -> int:
    from importlib.metadata import version

    description = "Circuits to Minesweeper boards, solved and checked.\n\ncommands:"
    description += "".join(f"\n  {name:10}{summary}" for name, summary in COMMANDS.items())
    description += "\n\nexit status: 0 for an answer, 1 for a failed check, 2 for bad input, 3 for a limit reached"
    description += "\nor a run left incomplete"
    parser = _parser("sweeplab", description, ["sweeplab run experiment=demo", "sweeplab solve --help"])
    parser.usage = "sweeplab COMMAND ..."
    parser.add_argument("--version", action="version", version=f"sweeplab {version('sweeplab')}")
    parser.parse_args(arguments)
    parser.print_help(sys.stderr)
    return 2
