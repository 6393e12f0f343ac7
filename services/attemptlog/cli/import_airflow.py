"""`attemptlog import-airflow`."""

from typing import Annotated

import typer

from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import Format, Output

_SOURCE = "Airflow's metadata database as a postgresql:// or sqlite:/// URL, or a folder of CSV exports."


@command("import-airflow")
async def import_airflow(
    settings: Settings,
    source: Annotated[str, typer.Argument(help=_SOURCE)],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only report. Needs no service.")] = False,
    airflow_version: Annotated[
        str | None, typer.Option(help="The release that wrote SOURCE, such as 3.3, if alembic_version does not say.")
    ] = None,
    output: Output = Format.table,
) -> None:
    """Import Airflow 3's task instances and their history. Run it again to resume. Exit 1 if a row was left out."""
    from attemptlog.cli.import_report import occasional_notes, print_report
    from attemptlog.tools.airflow_import.importer import run_import
    from attemptlog.tools.airflow_import.workspace import open_workspace

    with open_workspace() as workspace:
        report = await run_import(source, airflow_version, None if dry_run else settings, workspace, occasional_notes())
        print_report(report, output)
        complete = report.complete
    if not complete:
        raise typer.Exit(1)
