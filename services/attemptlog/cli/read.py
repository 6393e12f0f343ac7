"""The commands that read: list, show and history."""

from collections.abc import Iterable
from typing import Annotated, Any
from uuid import UUID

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
    print_items,
    print_json,
    print_rows,
    printable,
    state_in,
    task_in,
    to_the_second,
)
from attemptlog.client.runs import spelled_out
from attemptlog_events.events import TaskForgotten, TaskImported, TaskRegistered
from attemptlog_events.records import Decision
from attemptlog_events.times import format_time
from attemptlog_events.vocabulary import FINISHED

TASK_COLUMNS: Columns = {
    "task": task_in,
    "try": lambda it: it["try_number"],
    "state": state_in,
    "attempt": lambda it: it["attempt_id"],
    "max tries": lambda it: it["max_tries"],
    "host": lambda it: it["hostname"],
    "since (UTC)": lambda it: to_the_second(it["state_since"]),
}
TRY_COLUMNS: Columns = {
    "try": lambda it: it["try_number"],
    "state": state_in,
    "attempt": lambda it: it["attempt_id"],
    "host": lambda it: it["hostname"],
    "started (UTC)": lambda it: to_the_second(it["start_date"]),
    "ended": lambda it: to_the_second(it["end_date"]),
    "archived by": lambda it: it["archive_reason"],
    "stop evidence": lambda it: it["stop_evidence"],
    "ran": lambda it: it.get("run") and spelled_out(it["run"]),
}
_NAMED_WITHOUT_HISTORY = 10
_HISTORY_HEADINGS = ("at (UTC)", "command", "try", "state", "what happened")

Held = Annotated[
    bool,
    typer.Option("--held", help="Only those whose process may be running or shutting down.", rich_help_panel="Filters"),
]
TaskOrAttempt = Annotated[
    str, typer.Argument(metavar="TASK|UUID", help="dag_id/run_id/task_id, or an attempt's UUID", show_default=False)
]
AsOf = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="As things stood at this log time, such as 2026-01-01T09:30:00Z."),
]


def _checked_time(as_of: str | None) -> str | None:
    time = options.time_in("--as-of", as_of)
    return None if time is None else format_time(time)


def _attempt_id(text: str) -> UUID | None:
    try:
        return UUID(text.strip())
    except ValueError:
        return None


_BEGINNINGS = (TaskRegistered, TaskImported, TaskForgotten)


@command("list")
async def list_tasks(
    settings: Settings,
    dag_id: options.DagFilter = None,
    run_id: options.RunFilter = None,
    task_id: options.TaskFilter = None,
    map_index: options.IndexFilter = None,
    state: options.StateFilter = None,
    held: Held = False,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many tasks.")] = None,
    as_of: AsOf = None,
    output: Output = Format.table,
) -> None:
    """List tasks with their live attempts."""
    from attemptlog import Client

    query = options.filter_query(dag_id, run_id, task_id, map_index, state)
    query |= {"as_of": _checked_time(as_of), "held": held or None}
    tasks: list[Any] = []
    unknown = 0
    async with Client.through_api(settings) as client:
        async for page in client.task_pages(limit, **query):
            rows = [row.to_dict() for row in page.tasks]
            if output is Format.jsonl:
                print_items(rows, TASK_COLUMNS, output)
            else:
                tasks += rows
            for task in page.without_history[: max(0, _NAMED_WITHOUT_HISTORY - unknown)]:
                note(f"{printable(task)}: the tables lack some of its decisions")
            unknown += len(page.without_history)
    print_items(tasks, TASK_COLUMNS, output)
    if unknown:
        raise NotFound(f"the list is incomplete: the state at {query['as_of']} is unknown for {unknown} of the tasks")


@command()
async def show(
    settings: Settings,
    task: TaskOrAttempt,
    map_index: options.MapIndex = None,
    as_of: AsOf = None,
    output: Output = Format.table,
) -> None:
    """Show a task and each of its tries."""
    from attemptlog import Client

    named, time = _attempt_id(task) or options.parse_task(task, map_index), _checked_time(as_of)
    async with Client.through_api(settings) as client:
        if isinstance(named, UUID):
            place = await client.find_attempt(named)
            note(printable(f"{named} is try {place.try_number} of {place.task}"))
            named = place.task
        found = await client.describe(named, as_of=time)
    live, tries = found.task.to_dict(), [it.to_dict() for it in found.tries]
    if output is Format.csv:
        print_items(tries, {"task": task_in, **TRY_COLUMNS}, output)
        return
    if output is not Format.table:
        more = {"deferral": found.deferral, "waiting_for": found.waiting_for, "tries": tries}
        print_json(live | more, indent=output is Format.json)
        return
    title = f"{named} as of {time}" if time else named
    due = f", due {to_the_second(live['due_at'])}" if live["due_at"] else ""
    print(printable(f"{title}: {state_in(live)} since {to_the_second(live['state_since'])} UTC{due}"))
    if tries:
        print_items(tries, TRY_COLUMNS, output)
    else:
        print("Try 0: no attempt is allocated yet.")
    if found.waiting_for and live["state"] not in FINISHED:
        print(f"\nNow: {printable(found.waiting_for)}")


@command()
async def history(
    settings: Settings, task: options.TaskPath, map_index: options.MapIndex = None, output: Output = Format.table
) -> None:
    """Say in plain words what happened to a task, and what it is waiting for."""
    from attemptlog import Client

    named = options.parse_task(task, map_index)
    async with Client.through_api(settings) as client:
        decisions = [it async for it in client.decisions(named)]
        if not (decisions and any(isinstance(it, _BEGINNINGS) for it in decisions[0].events)):
            note("The tables lack this task's first decisions, so its history begins later than it did.")
        if output in (Format.json, Format.jsonl):
            print_items(map(explained, decisions), {}, output)
        else:
            print_story(decisions, output)
        if output is Format.table and not (decisions and decisions[-1].forgets):
            print(f"\nNow: {printable((await client.describe(named)).waiting_for)}")


def explained(decision: Decision) -> dict[str, Any]:
    from attemptlog.explain import explain

    return {**msgspec.json.decode(decision.to_json()), "explanation": explain(decision)}


def print_story(decisions: Iterable[Decision], output: Format) -> None:
    from attemptlog.explain.story import story

    rows = [
        (
            f"{it.at:%Y-%m-%d %H:%M:%S}",
            it.type,
            it.live and it.live.try_number,
            it.live and (it.live.state or "null"),
            text,
        )
        for it, text in story(decisions)
    ]
    print_rows(_HISTORY_HEADINGS, rows, output)
