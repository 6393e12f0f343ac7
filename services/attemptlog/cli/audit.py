"""The commands for auditors. Both read the log directly, so they work while the services are down."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from attemptlog.cli.app import command
from attemptlog.cli.output import Format, Output
from attemptlog.settings import Settings

SinceHead = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HEAD|FILE",
        help="A head that an earlier audit printed, or its saved report. The chain must still hold it. May be repeated.",
    ),
]


@command()
async def audit(settings: Settings, since_head: SinceHead = None, output: Output = Format.table) -> None:
    """Verify the commands, the decisions and the tables against each other. Exit 1 on any difference."""
    from attemptlog.audit import printing, run
    from attemptlog.audit.heads import read_heads
    from attemptlog.audit.stops import presumed_stops

    heads = read_heads(since_head or ())
    with TemporaryDirectory(prefix="attemptlog-audit-") as folder:
        report = await run.audit(settings, Path(folder), heads, printing.progress)
        printing.print_report(report, presumed_stops(Path(folder), len(report.partitions)), output)
    if not report.ok:
        raise typer.Exit(1)
