"""The checks that every command passes, in order, and the table of rules."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Final

from attemptlog_events import command_ids
from attemptlog_events import commands as cmd
from attemptlog_events.commands import Command
from attemptlog_events.events import CommandRemembered
from attemptlog_events.rules import clear, dispatch, importing, platform, register, worker
from attemptlog_events.rules.ruling import Ruling, rejected
from attemptlog_events.state import Archive, TaskState

# Raise this whenever the same log would be decided differently. An audit then knows which decisions to redo.
RULES_VERSION: Final = 1

_RULES: Final[dict[str, Callable[[Any, Any, datetime], Ruling]]] = {
    "register": register.register,
    "schedule": dispatch.schedule,
    "queue": dispatch.queue,
    "resume": dispatch.resume,
    "start": worker.start,
    "heartbeat": worker.heartbeat,
    "finish": worker.finish,
    "put-value": worker.put_value,
    "delete-value": worker.delete_value,
    "clear": clear.clear,
    "mark": clear.mark,
    "executor-event": platform.executor_event,
    "heartbeat-timeout": platform.heartbeat_timeout,
    "queue-timeout": platform.queue_timeout,
    "orphan": platform.orphan,
    "import": importing.import_task,
}
_CREATING: Final = frozenset({"register", "import"})
# Their answer is a permission to run, which must be current. "Duplicate" would be a stale yes.
_NEVER_REMEMBERED: Final = frozenset({"start", "heartbeat"})


def decide(state: TaskState | None, command: Command, now: datetime, archive: Archive) -> Ruling:
    """Rules on one well-formed command. Pure: the result depends on the arguments alone."""
    if state is None and command.type not in _CREATING:
        return rejected("not_found", f"the task {command.task} is not registered")
    if command.command_id is None:
        return _apply_rules(state, command, now, archive)
    receipt = command_ids.receipt_for(command.command_id, command)
    earlier = command_ids.recall(state.remembered_commands, receipt) if state is not None else None
    if earlier == receipt:
        return Ruling("unchanged", (), "duplicate")
    if earlier is not None:
        return rejected("id_conflict", f"command_id {command.command_id!r} was already used for another command")
    ruling = _apply_rules(state, command, now, archive)
    if ruling.outcome == "rejected" or command.type in _NEVER_REMEMBERED:
        return ruling
    return Ruling(ruling.outcome, (*ruling.events, CommandRemembered(receipt)), ruling.reason, ruling.message)


def _apply_rules(state: TaskState | None, command: Command, now: datetime, archive: Archive) -> Ruling:
    if state is None:
        if command.attempt_id is not None or command.try_number:
            return rejected("not_found", "the guard names an attempt of a task that is not registered")
        if command.dispatch:
            return rejected("stale_dispatch", f"dispatch {command.dispatch} is not the current one, 0")
    elif refusal := _check_attempt(state, command, archive) or _check_dispatch(state, command):
        return refusal
    elif type(command) is cmd.ImportHistory:
        return importing.import_history(state, command, now, archive)
    return _RULES[command.type](state, command, now)


def _check_attempt(state: TaskState, command: Command, archive: Archive) -> Ruling | None:
    named = command.try_number
    if command.attempt_id is not None:
        is_live = command.attempt_id.int == state.attempt_id.int
        found = state.try_number if is_live else archive.archived_try(state.task.key, command.attempt_id)
        if found is None:
            return rejected("not_found", f"the task has no attempt {command.attempt_id}")
        if named is not None and named != found:
            return rejected("not_found", f"attempt {command.attempt_id} is try {found}, not try {named}")
        named = found
    if named is None or named == state.try_number:
        return None
    if archive.has_archived(state.task.key, named):
        return rejected("archived", f"try {named} has ended; the live attempt is try {state.try_number}")
    return rejected("not_found", f"the task has no try {named}")


def _check_dispatch(state: TaskState, command: Command) -> Ruling | None:
    named = 1 if command.dispatch is None and command.type == "executor-event" else command.dispatch
    if named is None or named == state.dispatch:
        return None
    return rejected("stale_dispatch", f"dispatch {named} is not the current one, {state.dispatch}")
