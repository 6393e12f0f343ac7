"""The `status` command."""

from typing import Any

import typer

from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import Columns, Format, Output, note, print_items, printable

_COLUMNS: Columns = {
    "partition": lambda it: it["partition"],
    "writer": lambda it: it["writer"],
    "projector": lambda it: it["projector"],
    "commands": lambda it: it["commands"],
    "writer lag": lambda it: it["writer_lag"],
    "projector lag": lambda it: it["projector_lag"],
    "head": lambda it: it["head"] and it["head"][:16],
    "stalled by": lambda it: ", ".join(stall["cause"] for stall in it.get("stalls", ())) or None,
}


@command()
async def status(settings: Settings, output: Output = Format.table) -> None:
    """Show each partition's owners and lag, and what stalls it. Exits with 1 if any is stalled."""
    found = await _read(settings)
    print_items(found["partitions"], _COLUMNS, output)
    stalled: dict[str, list[str]] = {}
    for partition in found["partitions"]:
        # An older API sends no stalls.
        for stall in partition.get("stalls", ()):
            stalled.setdefault(stall["detail"], []).append(str(partition["partition"]))
    for detail, partitions in stalled.items():
        note(printable(f"partition {', '.join(partitions)}: {detail}"))
    if found["database_error"]:
        note(found["database_error"])
        raise typer.Exit(3)
    if stalled:
        raise typer.Exit(1)


async def _read(settings: Settings) -> Any:
    if settings.url is None and settings.kafka_bootstrap_servers:
        from attemptlog.tables.status import read_status_directly

        return (await read_status_directly(settings)).model_dump()
    from attemptlog import Client

    async with Client.through_api(settings) as client:
        return await client.api.get("/v1/status")
