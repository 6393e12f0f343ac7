"""The commands that read: list, show, history and status."""

from typing import Annotated, Any

import typer

from attemptlog.cli import options
from attemptlog.cli.app import command
from attemptlog.cli.output import (
    DECISION_COLUMNS,
    Columns,
    Format,
    Output,
    note,
    print_items,
    print_json,
    printable,
    state_in,
    task_in,
    to_the_second,
)
from attemptlog.settings import Settings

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
}
_STATUS_COLUMNS: Columns = {
    "partition": lambda it: it["partition"],
    "writer": lambda it: it["writer"],
    "projector": lambda it: it["projector"],
    "commands": lambda it: it["commands"],
    "writer lag": lambda it: it["writer_lag"],
    "projector lag": lambda it: it["projector_lag"],
    "head": lambda it: it["head"] and it["head"][:16],
}


@command("list")
async def list_tasks(
    settings: Settings,
    dag_id: options.DagFilter = None,
    run_id: options.RunFilter = None,
    task_id: options.TaskFilter = None,
    map_index: options.IndexFilter = None,
    state: options.StateFilter = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many tasks.")] = None,
    output: Output = Format.table,
) -> None:
    """List tasks with their live attempts."""
    from attemptlog.api_client import ApiClient

    query = options.filter_query(dag_id, run_id, task_id, map_index, state) | {"limit": min(limit or 1000, 1000)}
    tasks: list[Any] = []
    async with ApiClient.from_settings(settings) as api:
        async for task in api.pages("/v1/tasks", "tasks", query):
            tasks.append(task)
            if len(tasks) == limit:
                break
    print_items(tasks, TASK_COLUMNS, output)


@command()
async def show(
    settings: Settings, task: options.TaskPath, map_index: options.MapIndex = -1, output: Output = Format.table
) -> None:
    """Show a task and each of its tries."""
    from attemptlog.api_client import ApiClient, task_query

    named = options.parse_task(task, map_index)
    async with ApiClient.from_settings(settings) as api:
        found = await api.get("/v1/tries", task_query(named))
    live = found["task"]
    if output is not Format.table:
        print_json(live | {"deferral": found["deferral"], "tries": found["tries"]}, indent=output is Format.json)
        return
    due = f", due {to_the_second(live['due_at'])}" if live["due_at"] else ""
    print(printable(f"{named}: {state_in(live)} since {to_the_second(live['state_since'])} UTC{due}"))
    if found["tries"]:
        print_items(found["tries"], TRY_COLUMNS, output)
    else:
        print("Try 0: no attempt is allocated yet.")


@command()
async def history(
    settings: Settings, task: options.TaskPath, map_index: options.MapIndex = -1, output: Output = Format.table
) -> None:
    """Show the decisions on a task."""
    from attemptlog.api_client import ApiClient, task_query

    query = task_query(options.parse_task(task, map_index)) | {"limit": 1000}
    async with ApiClient.from_settings(settings) as api:
        decisions = [it async for it in api.pages("/v1/decisions", "decisions", query)]
    print_items(decisions, {name: cell for name, cell in DECISION_COLUMNS.items() if name != "task"}, output)


@command()
async def status(settings: Settings, output: Output = Format.table) -> None:
    """Show each partition's owners and lag."""
    if settings.url is not None or not settings.kafka_bootstrap_servers:
        from attemptlog.api_client import ApiClient

        async with ApiClient.from_settings(settings) as api:
            found = await api.get("/v1/status")
    else:
        from attemptlog.status import read_status_directly

        found = (await read_status_directly(settings)).model_dump()
    print_items(found["partitions"], _STATUS_COLUMNS, output)
    if found["database_error"]:
        note(found["database_error"])
        raise typer.Exit(3)
