"""The commands for auditors. Both read the log directly, so they work while the services are down."""

import sys
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from attemptlog.base.errors import BadInput
from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.options import DagFilter, IndexFilter, RunFilter, Since, TaskFilter, Until, parse_task, time_range
from attemptlog.cli.output import Format, Output, note

SinceHead = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HEAD|FILE",
        help="An earlier head, or a saved report or bundle. The chain must still hold it. May be repeated.",
    ),
]
Logs = Annotated[bool, typer.Option("--logs", help="Also read the task logs, and check them against their digests.")]
Saved = Annotated[
    str | None, typer.Option(metavar="FOLDER|URL", help="Begin with the records that `trim --save` saved there.")
]
OneTask = Annotated[str | None, typer.Argument(metavar="[TASK]", help="dag_id/run_id/task_id", show_default=False)]


class Layout(StrEnum):
    jsonl = "jsonl"
    json = "json"


@command()
async def audit(
    settings: Settings,
    since_head: SinceHead = None,
    logs: Logs = False,
    saved: Saved = None,
    output: Output = Format.table,
) -> None:
    """Verify the commands, the decisions and the tables against each other. Exit 1 on any difference."""
    from attemptlog.cli import audit_report as printing
    from attemptlog.tools.audit import run
    from attemptlog.tools.audit.heads import read_heads
    from attemptlog.tools.audit.stops import alive_after_stop, presumed_stops
    from attemptlog.tools.scratch import scratch_folder

    heads = read_heads(since_head or ())
    if settings.sqlite_file is not None and not settings.sqlite_file.exists():
        raise BadInput(f"there are no tables at {settings.sqlite_file}; `attemptlog rebuild` makes them from the log")
    with scratch_folder() as folder:
        report = await run.audit(settings, folder, heads, printing.progress, logs=logs, saved=saved)
        left = (folder, len(report.partitions))
        printing.print_report(report, presumed_stops(*left), alive_after_stop(*left), output)
    if not report.ok:
        raise typer.Exit(1)


@command()
async def export(
    settings: Settings,
    task: OneTask = None,
    dag_id: DagFilter = None,
    run_id: RunFilter = None,
    task_id: TaskFilter = None,
    map_index: IndexFilter = None,
    since: Since = None,
    until: Until = None,
    output: Annotated[Layout, typer.Option("--output", "-o", help="The format of the output.")] = Layout.jsonl,
    saved: Saved = None,
) -> None:
    """Print the decided commands with their log times, as a file that `replay` decides the same way."""
    from attemptlog.cli.audit_report import progress
    from attemptlog.tools.export import Selection, export_lines

    ids = {"dag_id": dag_id, "run_id": run_id, "task_id": task_id, "map_index": map_index}
    if task is not None:
        if dag_id or run_id or task_id:
            raise BadInput("give either TASK or the filters --dag-id, --run-id and --task-id")
        ids = asdict(parse_task(task, map_index))
    given = {name: value for name, value in ids.items() if value is not None}
    selection = Selection(given, *time_range(since, until))
    opening, between, closing = (b"[", b",\n", b"]\n") if output is Layout.json else (b"", b"\n", b"\n")
    write, empty = sys.stdout.buffer.write, True
    async for line in export_lines(settings, selection, note, progress, saved):
        write((opening if empty else between) + line)
        empty = False
    if empty:
        note("no decided command matches")
    write(closing if not empty else opening and opening + closing)
    sys.stdout.flush()
