"""A run from its plan to its verdict."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.analysis.verdict import Verdict, current_summary
from pipeline.core.errors import VerificationError
from pipeline.core.files import PathLike
from pipeline.core.progress import announce
from pipeline.experiment import driver
from pipeline.experiment.backlog import Backlog
from pipeline.experiment.config.compose import Overrides, compose
from pipeline.experiment.config.settings import Settings, settings_of
from pipeline.experiment.plan import Plan
from pipeline.records.folder import Store
from pipeline.records.writer import Writer, open_writer

if TYPE_CHECKING:
    from pipeline.records.reader import Results


def run(overrides: Overrides = (), *, config_dir: PathLike | None = None) -> "Results":
    """Do what `sweeplab run` does, and load the folder that it wrote.

    `overrides` are the command's `KEY=VALUE` strings, or a mapping of the same keys to Python values. If a check
    fails, this raises `VerificationError`; the rows and the report are stored all the same. A run whose verdict is
    `incomplete` gives a warning.
    """
    from pipeline.records.reader import load_results

    settings = settings_of(compose(overrides, config_dir))
    summary = run_and_report(Plan(settings), on_start=lambda _: None)
    if failed := [check["name"] for check in summary["checks"] if check["failed"]]:
        raise VerificationError(f"these checks failed: {'; '.join(failed)}. See {report_folder(settings)}")
    if summary["verdict"] == Verdict.INCOMPLETE:
        warnings.warn(f"the run is incomplete: {'; '.join(gap['detail'] for gap in summary['gaps'])}", stacklevel=2)
    return load_results(settings.output)


def report_folder(settings: Settings) -> Path:
    return settings.output / "report"


def run_and_report(plan: Plan, on_start: Callable[[Backlog], None]) -> dict[str, Any]:
    """Do what is missing, and return the report's summary. `on_start` is told beforehand what that is."""
    settings = plan.settings
    with open_writer(Store(settings.output)) as writer:
        backlog = driver.prepare(plan, writer)
        on_start(backlog)
        driver.execute(plan, backlog, writer)
        del backlog  # its index would add to the report's memory
        announce("checking the results")
        summary = None if settings.audit else current_summary(writer.store, report_folder(settings), settings.report)
        return summary or _report(settings, writer)


def _report(settings: Settings, writer: Writer) -> dict[str, Any]:
    from pipeline.analysis.report import write_report  # pandas is slow to import, and a repeated run does not need it

    folders, target = [settings.output], report_folder(settings)
    if settings.audit:
        from pipeline.workflows.auditing import audit
        from pipeline.workflows.triage import reproductions

        announce("checking the tiles, an export and the results")
        found = audit(settings, writer.store)
        writer.record_audit(found | {"reproductions": []})
        # The verdict is on disk before anything is shrunk, in case that goes wrong.
        if write_report(folders, target, figures=False)["verdict"] == Verdict.FAIL:
            announce("shrinking the failures")
            writer.record_audit(found | {"reproductions": reproductions(writer.store, settings.backends)})
    announce("checking the results and writing the report")
    return write_report(folders, target, settings.report)
