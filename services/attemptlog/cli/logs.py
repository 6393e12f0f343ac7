"""The command that shows and follows an attempt's log."""

import asyncio
import itertools
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from attemptlog.base.errors import NotFound, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.cli import options
from attemptlog.cli.app import command
from attemptlog.cli.output import note, printable
from attemptlog_events.task import Task

if TYPE_CHECKING:
    from attemptlog.client.client import Client
    from attemptlog.client.pages import LogPage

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
    from attemptlog import Client

    named, offset = options.parse_task(task, map_index), 0
    async with Client.through_api(settings) as client:
        try_number = try_number or await _latest_try(client, named, follow)
        for turn in itertools.count():
            page = await _next_page(client, named, try_number, offset, patiently=follow and turn > 0)
            _write(page.text)
            offset = page.next_offset
            if page.complete or not (follow or page.text):
                break
            if not page.text:
                if turn == 0:
                    note(f"waiting for try {try_number} to write something")
                await asyncio.sleep(_POLL_SECONDS)
    if offset == 0:
        note(f"try {try_number} has no log{'' if page.complete else ' yet'}")


async def _latest_try(client: "Client", task: Task, wait: bool) -> int:
    said = False
    while (shown := (live := await client.task(task)).log_try_number) is None:
        if not wait or live.state is not None:
            raise NotFound(f"the task {task} has had no try yet")
        if not said:
            said = True
            note("waiting for the first try to be scheduled")
        await asyncio.sleep(_POLL_SECONDS)
    if live.state == "up_for_retry":
        note(f"showing try {shown}, which failed; try {live.try_number} is up_for_retry and has not started")
    elif shown != live.try_number:
        note(f"showing try {shown}; try {live.try_number} is {live.state or 'null'} and has not started")
    return shown


async def _next_page(client: "Client", task: Task, try_number: int, offset: int, *, patiently: bool) -> "LogPage":
    """Following outlasts an outage, as the task does."""
    from attemptlog.base.retry import retrying

    try:
        return await client.log_page(task, try_number, offset)
    except Unavailable as error:
        if not patiently:
            raise
        note(f"waiting for the service: {error}")
        return await retrying(lambda: client.log_page(task, try_number, offset))


def _write(text: str) -> None:
    """A file or pipe gets the log as it is. A terminal gets no control codes."""
    if sys.stdout.isatty():
        lines = text.replace("\r\n", "\n").split("\n")
        text = "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
