"""Compares shards that grow in place with a file for each flush: the number of files, reading time and flush time.

The number of files after a week is calculated from the size of a full shard.
"""

import math
import os
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from random import Random
from statistics import median
from unittest.mock import patch

import pandas as pd
from harness import best, main, peak_bytes, report, timed

from pipeline.experiment.driver import _FLUSH_S
from pipeline.experiment.job import Limits, Recipe, Trial
from pipeline.records import writer as writer_module
from pipeline.records.folder import SCHEMAS, Store
from pipeline.records.rows import STAGES, TrialRow
from pipeline.records.writer import FULL_ROWS, Writer, open_writer

WEEK_FLUSHES = 7 * 24 * 3600 / _FLUSH_S
SLOW_FLUSHES, RESUMES = 600, 30
FAST_ROWS = int(1000 * _FLUSH_S)  # in a flush, at 1,000 trials a second
_random = Random(0)


@cache
def _blank() -> TrialRow:
    recipe = Recipe("", "g", "{}", None, 0, 0, "")
    return Trial("", "solve", "cadical", "{}", True, 0, "").blank_row(recipe, Limits())


def trials(number: int) -> list[TrialRow]:
    """Return rows whose ids and times compress no better than real ones."""
    times = [f"{stage}{clock}_s" for stage in ("", *(f"{name}_" for name in STAGES)) for clock in ("wall", "cpu")]
    return [
        replace(
            _blank(),
            **{name: _random.randbytes(10).hex() for name in ("trial_id", "instance_id")},
            **{name: _random.random() for name in times},
        )
        for _ in range(number)
    ]


def flush_s(writer: Writer, number: int) -> float:
    writer.add("trials", trials(number))
    return timed(writer.flush)[0]


def a_file_for_each_flush():
    return patch.object(writer_module, "FULL_ROWS", 1)


def store_slowly(folder: Path) -> Store:
    for _ in range(RESUMES):
        with open_writer(Store(folder)) as writer:
            for _ in range(SLOW_FLUSHES // RESUMES):
                flush_s(writer, 1)
    return Store(folder)


def files(store: Store) -> int:
    return len(os.listdir(store.folder / "trials"))


def slow_trials() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        grown = store_slowly(Path(scratch, "grown"))
        with a_file_for_each_flush():
            small = store_slowly(Path(scratch, "small"))
        before = files(small)
        detail = f"{before:,} against {files(grown)}, after {SLOW_FLUSHES:,} flushes in {RESUMES} runs"
        report("times fewer files", before / files(grown), detail, at_least=100)
        readers = {
            "pandas": lambda store: pd.read_parquet(store.folder / "trials"),
            "sweeplab": lambda store: store.read("trials"),
        }
        for name, read in readers.items():
            assert len(read(small)) == len(read(grown)) == SLOW_FLUSHES
            small_s, grown_s = best(partial(read, small), 1), best(partial(read, grown))
            report(
                f"times faster for {name} to read", small_s / grown_s, f"{small_s:.2f} s, {grown_s:.3f} s", at_least=10
            )
    week = len(SCHEMAS) * (1 + math.ceil(WEEK_FLUSHES / FULL_ROWS))
    report("files after a week, worked out", week, "an instance and a trial in each flush", at_most=500)


def flushes() -> None:
    def fast_s(number: int = 20) -> float:
        with tempfile.TemporaryDirectory() as scratch, open_writer(Store(scratch)) as writer:
            return sum(flush_s(writer, FAST_ROWS) for _ in range(number)) / number

    with a_file_for_each_flush():
        alone_s = fast_s()
    grown_s = fast_s()
    detail = f"{grown_s * 1000:.0f} ms against {alone_s * 1000:.0f} ms, every {_FLUSH_S:g} s"
    report("a flush at 1,000 trials a second, over one to a new file", grown_s / alone_s, detail, at_most=2.5)
    with tempfile.TemporaryDirectory() as scratch, open_writer(Store(scratch)) as writer:
        flush_s(writer, FULL_ROWS - 20)
        worst_s = median(flush_s(writer, 1) for _ in range(20))
    detail = f"{worst_s * 1000:.0f} ms"
    report("share of the driver's time to grow a nearly full shard", worst_s / _FLUSH_S, detail, at_most=0.05)
    short, long = (peak_bytes(partial(fast_s, number)) for number in (10, 50))
    report("memory for five times the flushes", long / short, f"{long >> 20} MB against {short >> 20} MB", at_most=1.5)


if __name__ == "__main__":
    main(slow_trials, flushes)
