"""A run from its plan to its verdict."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipeline.analysis.verdict import Verdict, current_summary
from pipeline.experiment import driver
from pipeline.experiment.backlog import Backlog
from pipeline.experiment.config.settings import Settings
from pipeline.experiment.plan import Plan
from pipeline.records.store import Store
from pipeline.records.writer import Writer, writing
from pipeline.reduction.audit import check_tiles


def report_folder(settings: Settings) -> Path:
    return settings.output / "report"


def run_and_report(plan: Plan, on_start: Callable[[Backlog], None]) -> dict[str, Any]:
    """Do what is missing, and return the report's summary. `on_start` is told beforehand what that is."""
    settings = plan.settings
    with writing(Store(settings.output)) as writer:
        backlog = driver.prepare(plan, writer)
        on_start(backlog)
        driver.execute(plan, backlog, writer)
        del backlog  # its index would add to the report's memory
        summary = None if settings.audit else current_summary(writer.store, report_folder(settings), settings.report)
        return summary or _report(settings, writer)


def _report(settings: Settings, writer: Writer) -> dict[str, Any]:
    from pipeline.analysis.report import write_report  # pandas is slow to import, and a repeated run does not need it

    folders, target = [settings.output], report_folder(settings)
    if settings.audit:
        from pipeline.workflows.triage import reproductions

        tiles = check_tiles()
        writer.record_audit({"tiles": tiles, "reproductions": []})
        # The verdict is on disk before anything is shrunk, in case that goes wrong.
        if write_report(folders, target, figures=False)["verdict"] == Verdict.FAIL:
            writer.record_audit({"tiles": tiles, "reproductions": reproductions(writer.store)})
    return write_report(folders, target, settings.report)
