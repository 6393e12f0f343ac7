"""The command that shows and follows an attempt's log."""

import asyncio
import itertools
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from attemptlog.base.errors import NotFound, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.cli import options
from attemptlog.cli.app import command
from attemptlog.cli.output import note, printable, state_in
from attemptlog_events.task import Task

if TYPE_CHECKING:
    from attemptlog.client.http import ApiClient

_POLL_SECONDS = 0.5


@command()
async def logs(
    settings: Settings,
    task: options.TaskPath,
    map_index: options.MapIndex = None,
    try_number: Annotated[
        int | None, typer.Option("--try", min=1, help="Default: the latest that can have run.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the try has ended.")] = False,
) -> None:
    """Print what a try wrote to its standard output and error."""
    from attemptlog.client.http import ApiClient, task_query

    named = options.parse_task(task, map_index)
    async with ApiClient.from_settings(settings) as api:
        query = task_query(named) | {"try_number": try_number or await _latest_try(api, named, follow), "offset": 0}
        for turn in itertools.count():
            page = await _next_page(api, query, follow)
            _write(page["text"])
            if page["complete"] or not (follow or page["text"]):
                break
            query["offset"] = page["next_offset"]
            if not page["text"]:
                if turn == 0:
                    note(f"waiting for try {page['try_number']} to write something")
                await asyncio.sleep(_POLL_SECONDS)
    if page["next_offset"] == 0:
        note(f"try {page['try_number']} has no log{'' if page['complete'] else ' yet'}")


async def _latest_try(api: "ApiClient", task: Task, wait: bool) -> int:
    from attemptlog.client.http import task_query

    said = False
    while (live := (await api.get("/v1/tries", task_query(task)))["task"])["log_try_number"] is None:
        if not wait or live["state"] is not None:
            raise NotFound(f"the task {task} has had no try yet")
        if not said:
            said = True
            note("waiting for the first try to be scheduled")
        await asyncio.sleep(_POLL_SECONDS)
    shown = int(live["log_try_number"])
    if live["state"] == "up_for_retry":
        note(f"showing try {shown}, which failed; try {live['try_number']} is up_for_retry and has not started")
    elif shown != live["try_number"]:
        note(f"showing try {shown}; try {live['try_number']} is {state_in(live)} and has not started")
    return shown


async def _next_page(api: "ApiClient", query: dict[str, Any], follow: bool) -> Any:
    """Following outlasts an outage, as the task does."""
    from attemptlog.worker.claims import persistently

    try:
        return await api.get("/v1/logs", query)
    except Unavailable as error:
        if not (follow and query["offset"]):
            raise
        note(f"waiting for the service: {error}")
        return await persistently(lambda: api.get("/v1/logs", query))


def _write(text: str) -> None:
    """A file or pipe gets the log as it is. A terminal gets no control codes."""
    if sys.stdout.isatty():
        lines = text.replace("\r\n", "\n").split("\n")
        text = "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
