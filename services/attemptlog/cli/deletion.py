"""The commands that delete: forget and trim."""

import sys
from dataclasses import asdict
from datetime import datetime, timedelta
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any
from uuid import UUID

import typer

from attemptlog.base import clock
from attemptlog.base.errors import AttemptlogError, BadInput
from attemptlog.base.settings import Settings
from attemptlog.cli import options
from attemptlog.cli.app import command
from attemptlog.cli.operate import AttemptGuard, OneTask
from attemptlog.cli.output import Format, Output, amount, note, print_decisions, print_items, print_json
from attemptlog.cli.read import TASK_COLUMNS
from attemptlog_events import limits
from attemptlog_events.times import format_time, parse_time
from attemptlog_events.vocabulary import FINISHED

if TYPE_CHECKING:
    from attemptlog.client.client import Client
    from attemptlog.client.views import TaskView
    from attemptlog.tools.trim.run import Trim

OlderThan = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Every task that has been finished for at least this long.")
]
Before = Annotated[str, typer.Option(metavar="TIME", help="Delete the records from before this log time, or `now`.")]
Save = Annotated[str | None, typer.Option(metavar="FOLDER|URL", help="Save them there first, for audit and replay.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would be deleted, and delete nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


@command()
async def forget(
    settings: Settings,
    task: OneTask = None,
    older_than: OlderThan = None,
    why: Annotated[str | None, typer.Option("--note", help="Why. The stream keeps it until a trim.")] = None,
    attempt_id: AttemptGuard = None,
    map_index: options.IndexFilter = None,
    dag_id: options.DagFilter = None,
    run_id: options.RunFilter = None,
    task_id: options.TaskFilter = None,
    state: options.StateFilter = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    output: Output = Format.table,
) -> None:
    """Delete finished tasks for good, with their tries, values and logs. `trim` then deletes their records."""
    from attemptlog import Client

    filters = options.filter_query(dag_id, run_id, task_id, map_index, state)
    if (task is None) == (older_than is None) or (task is not None and filters.keys() - {"map_index"}):
        raise BadInput("give either a TASK, or --older-than with any filters")
    if task is None and attempt_id is not None:
        raise BadInput("--attempt-id goes with one TASK")
    async with Client.through_api(settings) as client:
        if task is not None:
            rows = [await client.task(options.parse_task(task, map_index), fresh=True)]
            if dry_run:
                _require_forgettable(rows[0], attempt_id)
        else:
            rows = await _finished_for(client, older_than or 0, filters)
        must_ask = task is None and bool(rows) and not yes
        if dry_run or must_ask:
            print_items((row.to_dict() for row in rows), TASK_COLUMNS, output)
        if dry_run:
            note(f"dry run: forget would be sent to {amount(len(rows), 'task')}")
            return
        if must_ask:
            _confirm(f"{amount(len(rows), 'task')} would be deleted for good")
        elif not rows:
            note("no task matches")
        # Guarded by what was listed, so that a task which has moved on since, or a new one of its name, is left alone.
        guards = ((row.task, attempt_id or row.attempt_id, row.state or "null") for row in rows)
        decisions = await client.send_all(
            [
                {"type": "forget", "task": it, "attempt_id": live, "if_state": was, "note": why}
                for it, live, was in guards
            ]
        )
    print_decisions(decisions, output)
    if forgotten := sum(decision.forgets for decision in decisions):
        note(f"forgot {amount(forgotten, 'task')}; the topics keep their records until `attemptlog trim` passes them")
    if not all(decision.accepted for decision in decisions):
        raise typer.Exit(1)


@command()
async def trim(
    settings: Settings,
    before: Before,
    save: Save = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    output: Output = Format.table,
) -> None:
    """Delete old records from the topics, and what is left of forgotten tasks. It is safe to interrupt."""
    from attemptlog.cli.audit_report import progress
    from attemptlog.tools.trim import run

    time = _time(before)
    if save is not None and not save.strip():
        raise BadInput("--save: the folder or URL is empty")
    if time > clock.now():
        note(f"warning: --before {format_time(time)} is in the future, so it takes every record so far")
    if dry_run or not yes:
        _print_trim(await run.preview(settings, time), save, output, done=False)
        if dry_run:
            return
        _confirm("the records would be deleted for good" if save is None else "the records would be saved and deleted")
    done = await run.trim(settings, time, save, stage=progress)
    _print_trim(done, save, output, done=True)
    if done.logs_left:
        note(f"{amount(done.logs_left, 'log')} could not be deleted from this machine; a running API goes on trying")
        raise typer.Exit(1)


def _require_forgettable(row: "TaskView", attempt_id: UUID | None) -> None:
    """For a dry run. Otherwise the writer decides, and records its refusal."""
    if attempt_id not in (None, row.attempt_id):
        reason = f"its live attempt is {row.attempt_id}"
    elif row.state not in FINISHED:
        reason = f"its state is {row.state or 'null'}, which is not finished"
    elif row.held:
        reason = "its process may still run"
    else:
        return
    raise AttemptlogError(f"dry run: {row.task} would not be forgotten, because {reason}")


async def _finished_for(client: "Client", seconds: float, filters: dict[str, Any]) -> "list[TaskView]":
    if not 0 <= seconds <= limits.DURATION_SECONDS:
        raise BadInput(f"--older-than: {seconds:g} is not between 0 seconds and ten years")
    if unfinished := set(filters.setdefault("state", sorted(FINISHED))) - FINISHED:
        raise BadInput(f"--state: only finished tasks can be forgotten, and {min(unfinished)} is not finished")
    latest = clock.now() - timedelta(seconds=seconds)
    return [row async for row in client.tasks(fresh=True, **filters) if not row.held and row.state_since <= latest]


def _time(text: str) -> datetime:
    try:
        return clock.now() if text == "now" else parse_time(text)
    except ValueError as error:
        raise BadInput(f"--before: {error}") from None


def _confirm(consequence: str) -> None:
    if not sys.stdin.isatty():
        raise BadInput(f"{consequence}; go ahead with --yes")
    typer.confirm(f"{consequence[0].upper()}{consequence[1:]}. Go ahead?", abort=True, err=True)


def _print_trim(trim: "Trim", save: str | None, output: Format, *, done: bool) -> None:
    if output is Format.table:
        _print_for_people(trim, "Deleted" if done else "Would delete")
    elif output is Format.csv:
        print_items([fields := asdict(trim)], {name: itemgetter(name) for name in fields}, output)
    else:
        print_json(trim, indent=output is Format.json)
    sys.stdout.flush()
    if save is not None and trim.tasks_erased:
        note(f"The saved records {'hold' if done else 'would hold'} those forgotten tasks, so they are not erased.")
    elif save is None and trim.decisions and not done:
        note("Without --save, `audit`, `export` and `evidence` would have only a snapshot in place of these records.")


def _print_for_people(trim: "Trim", verb: str) -> None:
    records = f"{amount(trim.commands, 'command')} and {amount(trim.decisions, 'decision')}"
    print(f"{verb} {records}, with their events and snapshots.")
    print(f"Forgotten tasks whose last records are among them: {trim.tasks_erased:,}.")
    if trim.tasks_forgotten_later:
        print(f"Tasks that were forgotten later, and need a later trim: {trim.tasks_forgotten_later:,}.")
    if trim.behind:
        print(f"It would first wait for {', '.join(trim.behind)}.")
