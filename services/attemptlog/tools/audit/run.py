"""A whole audit."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import get_args
from uuid import UUID

from attemptlog.base.aio import task_group
from attemptlog.base.errors import BadInput
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.log.interface import Log
from attemptlog.tables.database import open_database, reading, verify_tables
from attemptlog.tables.identity import verify_stream
from attemptlog.tools.audit.forwarding import check_forwarding
from attemptlog.tools.audit.heads import Head
from attemptlog.tools.audit.locks import check_grants
from attemptlog.tools.audit.logs import NOT_CHECKED, CheckedLogs, check_logs
from attemptlog.tools.audit.partition import Job, Result, audit_partition
from attemptlog.tools.audit.report import Check, Report
from attemptlog.tools.audit.table_copy import begin_snapshot, copy_tables
from attemptlog.tools.audit.workers import audit_in_workers
from attemptlog.tools.progress import Stage, silently
from attemptlog.tools.saved.log import open_saved
from attemptlog_events.chain import Checkpoint
from attemptlog_projections.forgotten import is_forgotten

# Below this, starting processes takes longer than they save.
RECORDS_WORTH_WORKERS = 50_000


async def audit(
    settings: Settings,
    folder: Path,
    earlier_heads: Sequence[Head] = (),
    stage: Stage = silently,
    *,
    logs: bool = False,
    saved: str | None = None,
) -> Report:
    """Works in `folder`, which must be empty, and leaves there what the functions of `stops` read.

    `saved` is where trims saved the records that they deleted.
    """
    async with open_log(settings) as log, open_database(settings) as engine, task_group() as group:
        if foreign := [head for head in earlier_heads if head.partition >= log.partitions]:
            raise BadInput(f"--since-head: this stream has no partition {foreign[0].partition}")
        await verify_stream(engine, log)
        await verify_tables(engine)
        async with reading(engine) as snapshot:
            projected = await begin_snapshot(snapshot)
            # The order matters under traffic: the tables never pass these ends, nor these the ends of the commands.
            held = await (log if saved is None else open_saved(saved, log)).bounds("decisions", range(log.partitions))
            jobs = [
                Job(
                    folder,
                    held[partition].stop,
                    projected.get(partition) or Checkpoint.genesis(partition),
                    [head for head in earlier_heads if head.partition == partition],
                    settings.allow_expiry,
                    saved,
                )
                for partition in range(log.partitions)
            ]
            verifying = group.create_task(_verify(settings, log, jobs, sum(map(len, held.values())), stage))
            findings = await copy_tables(snapshot, folder, log.partitions, stage("table rows read", None))
        results = await verifying
    findings += [finding for result in results for finding in result.findings]
    findings += check_forwarding(folder, [result.span for result in results])
    findings += check_grants(folder, [result.span for result in results])
    checked = CheckedLogs(0, [], [NOT_CHECKED])
    if logs:
        checked = await _check_logs(settings, folder, stage)
    findings += checked.findings
    reports = [result.report for result in results]
    return Report(
        ok=not findings,
        stream_id=log.stream_id,
        commands=sum(report.decided_again + report.older_rules for report in reports),
        older_rules=sum(report.older_rules for report in reports),
        rows=sum(report.rows for report in reports),
        heads_verified=sum(result.heads_verified for result in results),
        findings=sorted(findings, key=lambda finding: get_args(Check).index(finding.check)),
        not_covered=[item for result in results for item in result.not_covered] + checked.not_covered,
        partitions=reports,
        logs_verified=checked.verified,
    )


async def _check_logs(settings: Settings, folder: Path, stage: Stage) -> CheckedLogs:
    """The tables are asked again about a log that differs, since a `forget` may have come after they were copied."""
    loop = asyncio.get_running_loop()
    async with open_database(settings) as engine:

        async def ask(attempt_id: UUID) -> bool:
            async with reading(engine) as connection:
                return await is_forgotten(connection, attempt_id)

        def from_thread(attempt_id: UUID) -> bool:
            return asyncio.run_coroutine_threadsafe(ask(attempt_id), loop).result()

        return await asyncio.to_thread(check_logs, settings, folder, stage("logs read", None), from_thread)


async def _verify(settings: Settings, log: Log, jobs: list[Job], records: int, stage: Stage) -> list[Result]:
    """Runs beside the copying of the tables, which a partition needs only when it reaches their checkpoint."""
    on_records = stage("records verified", records)
    if records >= RECORDS_WORTH_WORKERS and min(len(jobs), os.cpu_count() or 1) > 1:
        return await audit_in_workers(settings, jobs, on_records)
    return [await audit_partition(log, job, on_records) for job in jobs]
