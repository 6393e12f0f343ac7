"""The commands about how a task ends: wait, result and cancel."""

import re
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from attemptlog.base.errors import NotFound
from attemptlog.base.settings import Settings
from attemptlog.cli import options
from attemptlog.cli.app import command
from attemptlog.cli.output import (
    Columns,
    Format,
    Output,
    note,
    print_decisions,
    print_items,
    print_json,
    printable,
    state_in,
    task_in,
)
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED

if TYPE_CHECKING:
    from attemptlog.client.client import Client

_OUTCOME_COLUMNS: Columns = {
    "task": task_in,
    "try": lambda it: it["try_number"],
    "state": state_in,
    "error": lambda it: it["error"],
    "result": lambda it: it["result"],
}


@command()
async def wait(
    settings: Settings, task: options.TaskPath, map_index: options.MapIndex = None, output: Output = Format.table
) -> None:
    """Wait until a task has finished and its process has gone. Exits 0 for success or skipped, and otherwise 1."""
    from attemptlog import Client

    async with Client.through_api(settings) as client:
        await wait_and_exit(client, options.parse_task(task, map_index), output)


async def wait_and_exit(client: "Client", task: Task, output: Format) -> None:
    from attemptlog.base.retry import retrying

    said: list[str] = []

    def say_what_is_new(news: str) -> None:
        sentences = re.split(r"(?<=\.) ", news)
        if new := [it for it in sentences if it not in said]:
            note(printable(f"{task}: {' '.join(new)}"))
        said[:] = sentences

    row = await client.wait(task, on_news=say_what_is_new)
    value = await retrying(lambda: client.result(task, row.try_number)) if row.try_number else None
    if output in (Format.json, Format.jsonl):
        print_json(row.to_dict() | {"result": value}, indent=output is Format.json)
    else:
        shown = {"result": None if value is None else msgspec.json.encode(value).decode()}
        print_items([row.to_dict() | shown], _OUTCOME_COLUMNS, output)
    raise typer.Exit(0 if row.state in ("success", "skipped") else 1)


@command()
async def result(
    settings: Settings,
    task: options.TaskPath,
    map_index: options.MapIndex = None,
    try_number: Annotated[
        int | None, typer.Option("--try", min=1, help="Default: the latest that can have run.")
    ] = None,
) -> None:
    """Print the JSON value that a try wrote to ATTEMPTLOG_RESULT_FILE."""
    from attemptlog import Client

    named = options.parse_task(task, map_index)
    async with Client.through_api(settings) as client:
        found = await client.try_result(named, try_number)
    if not found.has_result:
        raise NotFound(f"try {found.try_number} of {named} has left no result")
    print_json(found.result)


@command()
async def cancel(
    settings: Settings,
    task: options.TaskPath,
    map_index: options.MapIndex = None,
    why: Annotated[str, typer.Option("--note", help="Why. The stream keeps it.")] = "cancelled",
    wait: Annotated[bool, typer.Option("--wait", help="Return only when its process has gone.")] = False,
    output: Output = Format.table,
) -> None:
    """Stop a task for good: it fails with no retry. One that has already finished keeps its outcome."""
    from attemptlog import Client

    named = options.parse_task(task, map_index)
    async with Client.through_api(settings) as client:
        while (row := await client.task(named, fresh=True)).state not in FINISHED:
            # Guarded, so that a success which arrives first is not overwritten.
            mark = {"type": "mark", "task": named, "state": "failed", "note": why, "if_state": row.state or "null"}
            if (decision := await client.send(mark)).reason != "stale_state":
                print_decisions([decision], output)
                if not decision.accepted:
                    raise typer.Exit(1)
                break
        else:
            note(printable(f"{named} has already finished as {row.state}, so there is nothing to cancel"))
        if wait:
            await client.wait(named)
