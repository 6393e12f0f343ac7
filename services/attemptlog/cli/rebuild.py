"""The `rebuild` command."""

from typing import Annotated

import typer

from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import Format, Output, note, print_csv, print_json

Force = Annotated[bool, typer.Option("--force", help="Replace tables even if they hold decisions that the log lacks.")]


@command()
async def rebuild(settings: Settings, force: Force = False, output: Output = Format.table) -> None:
    """Build fresh tables from the decisions and swap them in. Services go on, and it is safe to interrupt."""
    from attemptlog.cli.audit_report import progress
    from attemptlog.tools.rebuild import run

    rebuilt = await run.rebuild(settings, force=force, stage=progress, say=note)
    if output is Format.csv:
        counts = (rebuilt.tasks, rebuilt.archived_attempts, len(rebuilt.from_snapshots), rebuilt.decisions_kept)
        print_csv(("tasks", "archived attempts", "partitions from snapshots", "decisions kept"), [counts])
        return
    if output is not Format.table:
        print_json(rebuilt, indent=output is Format.json)
        return
    print(f"The tables are rebuilt. Tasks: {rebuilt.tasks:,}. Archived attempts: {rebuilt.archived_attempts:,}.")
    if rebuilt.from_snapshots:
        print(f"Partitions started from a snapshot: {', '.join(map(str, rebuilt.from_snapshots))}.")
        print(f"Earlier decisions kept from the old tables, unverified: {rebuilt.decisions_kept:,}.")
