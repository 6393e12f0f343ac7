"""The import from end to end: load the source, plan each task, send, and count."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from attemptlog.base.errors import Unavailable
from attemptlog.base.settings import Settings
from attemptlog.tools.airflow_import.findings import KINDS
from attemptlog.tools.airflow_import.loading import Loaded, Progress, load
from attemptlog.tools.airflow_import.opening import open_source
from attemptlog.tools.airflow_import.planning import Plan, plan
from attemptlog.tools.airflow_import.sending import Result, in_windows, note_existing, send
from attemptlog.tools.airflow_import.workspace import Workspace
from attemptlog.tools.publishing import sender


@dataclass
class Report:
    """Its findings stay in the workspace."""

    source: Loaded
    workspace: Workspace
    dry_run: bool
    tasks: Counter[Result] = field(default_factory=Counter)

    def record(self, planned: Plan, result: Result) -> None:
        self.tasks[result] += 1
        for finding in planned.findings.found:
            self.workspace.add_finding(planned.task, finding)

    @property
    def complete(self) -> bool:
        return all(KINDS[kind][0] != "not_imported" for kind in self.workspace.finding_counts())


async def run_import(
    source: str, airflow_version: str | None, settings: Settings | None, workspace: Workspace, progress: Progress
) -> Report:
    """Without settings it is a dry run."""
    opening = open_source(source)
    # Made first, so that missing settings are not found only after a long read.
    client = None if settings is None else sender(settings)
    async with opening as opened:
        loaded = await load(opened, airflow_version, workspace, progress)
    report = Report(loaded, workspace, dry_run=settings is None)
    plans = _counted((plan(workspace, loaded.release, task) for task in workspace.tasks()), loaded, progress)
    if settings is None or client is None:
        for planned in plans:
            report.record(planned, "not_imported" if planned.command is None else "importable")
        return report
    await note_existing(settings, workspace, progress)
    try:
        async with client:
            for window in in_windows(plans):
                for planned, result in zip(window, await send(client, workspace, window), strict=True):
                    report.record(planned, result)
    except Unavailable as error:
        done = f"{report.tasks.total():,} tasks were done"
        raise Unavailable(f"{error}\n{done}; run the same command again to resume") from None
    return report


def _counted(plans: Iterable[Plan], loaded: Loaded, progress: Progress) -> Iterator[Plan]:
    for number, planned in enumerate(plans, 1):
        progress(f"task {number:,} of {max(number, loaded.live_rows):,}")
        yield planned
