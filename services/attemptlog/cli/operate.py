"""The commands that change tasks: clear, mark and resume."""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, get_args
from uuid import UUID

import msgspec
import typer

from attemptlog.base.errors import BadInput, NotAllowed
from attemptlog.base.settings import Settings
from attemptlog.cli import options
from attemptlog.cli.app import command
from attemptlog.cli.output import Format, Output, note, print_decisions, print_items
from attemptlog.cli.read import TASK_COLUMNS
from attemptlog_events.vocabulary import SUSPENDED, FinishedState

if TYPE_CHECKING:
    from attemptlog.client.client import Client
    from attemptlog.client.views import TaskView
    from attemptlog_events.records import Decision

OneTask = Annotated[str | None, typer.Argument(metavar="[TASK]", help="dag_id/run_id/task_id, or use the filters.")]
AttemptGuard = Annotated[UUID | None, typer.Option("--attempt-id", help="Only if this is still the live attempt.")]
TryGuard = Annotated[int | None, typer.Option("--try", min=0, help="Only if this is still the live try.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the tasks and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before changing many tasks.")]

_MOVED_ON = ("stale_state", "stale_dispatch", "archived", "not_found")
_AT_ONCE = 1000


@dataclass(frozen=True)
class _Selection:
    task: str | None
    filters: dict[str, Any]
    dry_run: bool
    yes: bool

    def __post_init__(self) -> None:
        filtered = bool(self.filters.keys() - {"map_index"})
        if filtered == (self.task is not None):
            raise BadInput("give either a TASK or filters (--dag-id, --run-id, --task-id, --state)")


@command()
async def clear(
    settings: Settings,
    task: OneTask = None,
    prevent_running: Annotated[bool, typer.Option("--prevent-running", help="Refuse if it may be running.")] = False,
    note: options.Note = None,
    attempt_id: AttemptGuard = None,
    try_number: TryGuard = None,
    map_index: options.IndexFilter = None,
    dag_id: options.DagFilter = None,
    run_id: options.RunFilter = None,
    task_id: options.TaskFilter = None,
    state: options.StateFilter = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    output: Output = Format.table,
) -> None:
    """Run tasks again. One that is running is told to stop, and is replaced once it has."""
    selection = _Selection(task, options.filter_query(dag_id, run_id, task_id, map_index, state), dry_run, yes)
    fields = {"prevent_running": prevent_running, "note": note, "attempt_id": attempt_id, "try_number": try_number}
    await _send(settings, selection, {"type": "clear", **fields}, output)


@command()
async def mark(
    settings: Settings,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TASK] STATE", help=f"STATE is one of {', '.join(get_args(FinishedState))}."),
    ] = None,
    note: options.Note = None,
    attempt_id: AttemptGuard = None,
    try_number: TryGuard = None,
    map_index: options.IndexFilter = None,
    dag_id: options.DagFilter = None,
    run_id: options.RunFilter = None,
    task_id: options.TaskFilter = None,
    state: options.StateFilter = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    output: Output = Format.table,
) -> None:
    """Give tasks a finished state. A process that is running is told to stop."""
    tasks = [word for word in words or () if "/" in word]
    targets = [word for word in words or () if "/" not in word]
    if tasks and not targets and state:
        # With a named task there is nothing to filter, so `--state` can only mean the new one.
        targets, state = state, None
    if len(targets) != 1 or len(tasks) > 1:
        raise BadInput("expected `mark TASK STATE`, or `mark STATE` with filters")
    filters = options.filter_query(dag_id, run_id, task_id, map_index, state)
    fields = {"state": targets[0], "note": note, "attempt_id": attempt_id, "try_number": try_number}
    await _send(
        settings, _Selection(next(iter(tasks), None), filters, dry_run, yes), {"type": "mark", **fields}, output
    )


@command()
async def resume(
    settings: Settings,
    task: OneTask = None,
    event: Annotated[str | None, typer.Option(help="The event for the task, as JSON.")] = None,
    error: Annotated[str | None, typer.Option(help="Fail the attempt with this error instead.")] = None,
    note: options.Note = None,
    attempt_id: AttemptGuard = None,
    try_number: TryGuard = None,
    map_index: options.IndexFilter = None,
    dag_id: options.DagFilter = None,
    run_id: options.RunFilter = None,
    task_id: options.TaskFilter = None,
    state: options.StateFilter = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    output: Output = Format.table,
) -> None:
    """End the wait of tasks that are deferred or awaiting input."""
    try:
        payload = None if event is None else msgspec.json.decode(event)
    except (ValueError, RecursionError) as problem:
        raise BadInput(f"--event: not JSON ({problem}); a plain text needs quotes, as in '\"done\"'") from None
    selection = _Selection(task, options.filter_query(dag_id, run_id, task_id, map_index, state), dry_run, yes)
    if task is None:
        selection.filters.setdefault("state", sorted(SUSPENDED))
    fields = {"event": payload, "error": error, "note": note, "attempt_id": attempt_id, "try_number": try_number}
    await _send(settings, selection, {"type": "resume", **fields}, output)


async def _send(settings: Settings, selection: _Selection, fields: dict[str, Any], output: Format) -> None:
    from attemptlog import Client
    from attemptlog.client.outgoing import prepare

    prepare(fields | {"task": {"dag_id": "-", "run_id": "-", "task_id": "-"}})
    async with Client.through_api(settings) as client:
        if selection.task is None:
            commands = await _for_many(client, selection, fields, output)
        else:
            task = options.parse_task(selection.task, selection.filters.get("map_index"))
            commands = [fields | {"task": task}]
            if selection.dry_run:
                print_items([(await client.task(task)).to_dict()], TASK_COLUMNS, output)
        if selection.dry_run:
            note(f"dry run: {fields['type']} would be sent to {len(commands)} tasks")
            return
        decisions = await _send_in_parts(client, commands, output)
    print_decisions(decisions, output)
    if selection.task is None and (moved := sum(decision.reason in _MOVED_ON for decision in decisions)):
        note(f"{moved} of {len(decisions)} tasks had changed since they were listed, and were left alone")
    if not all(decision.accepted for decision in decisions):
        raise typer.Exit(1)


async def _send_in_parts(client: "Client", commands: list[dict[str, Any]], output: Format) -> list["Decision"]:
    """Says how far it came if it is cut short, since clearing the same tasks again would replace their reruns."""
    decisions: list[Decision] = []
    while part := commands[len(decisions) : len(decisions) + _AT_ONCE]:
        try:
            decisions += await client.send_all(part)
        except BaseException as error:
            if decisions:
                print_decisions(decisions, output)
            if decisions or (len(commands) > 1 and not isinstance(error, BadInput | NotAllowed)):
                unsent = len(commands) - len(decisions) - len(part)
                note(
                    f"of {len(commands)} commands, {len(decisions)} had been decided, {len(part)} may have arrived, "
                    f"and {unsent} had not been sent"
                )
            raise
    return decisions


async def _for_many(
    client: "Client", selection: _Selection, fields: dict[str, Any], output: Format
) -> list[dict[str, Any]]:
    if fields["attempt_id"] is not None or fields["try_number"] is not None:
        raise BadInput("--attempt-id and --try go with one TASK")
    rows = [row async for row in client.tasks(fresh=True, **selection.filters)]
    if selection.dry_run:
        print_items((row.to_dict() for row in rows), TASK_COLUMNS, output)
    elif not rows:
        note("no task matches")
    elif not selection.yes:
        if not sys.stdin.isatty():
            raise BadInput(f"{len(rows)} tasks match; see them with --dry-run, or go ahead with --yes")
        # The question may stay open for long, and it is these states that the commands will hold the tasks to.
        states = Counter(row.state or "null" for row in rows)
        note("matching now: " + ", ".join(f"{count} {state}" for state, count in states.most_common()))
        typer.confirm(f"Send {fields['type']} to {len(rows)} tasks?", abort=True, err=True)
    return [fields | _as_listed(row) for row in rows]


def _as_listed(row: "TaskView") -> dict[str, Any]:
    """Guards that spare a task which has moved on since. Many changes keep the attempt, so that alone is too little."""
    return {"task": row.task, "attempt_id": row.attempt_id, "dispatch": row.dispatch, "if_state": row.state or "null"}
