"""The checks that every command passes, in order, and the table of rules."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Final

from attemptlog_events import command_ids, version_1
from attemptlog_events import commands as cmd
from attemptlog_events.commands import Command
from attemptlog_events.events import CommandRemembered
from attemptlog_events.rules import (
    clear,
    dispatch,
    external,
    forget,
    importing,
    locks,
    logs,
    platform,
    register,
    worker,
)
from attemptlog_events.rules.ruling import Ruling, named, rejected
from attemptlog_events.state import Archive, Slot, TaskState

# Raise this whenever the same log would be decided differently. `version_1.py` shows how the old rules are kept.
RULES_VERSION: Final = 2

_RULES: Final[dict[str, Callable[[Any, Any, datetime], Ruling]]] = {
    "register": register.register,
    "schedule": dispatch.schedule,
    "queue": dispatch.queue,
    "resume": dispatch.resume,
    "heartbeat": worker.heartbeat,
    "finish": worker.finish,
    "put-value": worker.put_value,
    "delete-value": worker.delete_value,
    "clear": clear.clear,
    "mark": clear.mark,
    "forget": forget.forget,
    "executor-event": platform.executor_event,
    "heartbeat-timeout": platform.heartbeat_timeout,
    "queue-timeout": platform.queue_timeout,
    "orphan": platform.orphan,
    "import": importing.import_task,
    "grant": locks.grant,
    "stop": external.stop,
    "withdraw": external.withdraw,
    "observe": external.observe,
}
# These also look at the task's archive, or at the command's place in the chain.
_WIDER_RULES: Final[dict[str, Callable[[Any, Any, datetime, Archive, int], Ruling]]] = {
    "start": lambda state, command, now, _, sequence: worker.start(state, command, now, sequence),
    "dispatch": lambda state, command, now, archive, _: external.dispatch(state, command, now, archive),
    "log-digest": lambda state, command, now, archive, _: logs.log_digest(state, command, archive),
    "import-history": lambda state, command, now, archive, _: importing.import_history(state, command, now, archive),
}
# These also apply to a task that does not exist.
_CREATING: Final[dict[str, Callable[[Any, datetime, Archive, int], Ruling]]] = {
    "register": lambda command, now, _, generation: register.register(None, command, now, generation),
    "import": lambda command, now, _, generation: importing.import_task(None, command, now, generation),
    "dispatch": lambda command, now, archive, generation: external.dispatch(None, command, now, archive, generation),
}
# Their answer is a permission to run, which must be current. "Duplicate" would be a stale yes.
# After `forget` there is no task to remember anything.
_NEVER_REMEMBERED: Final = frozenset({"start", "heartbeat", "forget"})


def decide(
    state: TaskState | None,
    command: Command,
    now: datetime,
    archive: Archive,
    *,
    sequence: int = 0,
    rules: int = RULES_VERSION,
    generation: int = 0,
) -> Ruling:
    """Rules on one well-formed command to a task. Pure: the result depends on the arguments alone.

    `sequence` is the decision's number in its chain, from which fencing tokens come. `generation` is that of a task
    that the command creates.
    """
    if state is None and command.type not in _CREATING:
        return rejected("not_found", f"the task {command.task} is not registered")
    receipt = None if command.command_id is None else command_ids.receipt_for(command.command_id, command)
    if (
        receipt is not None
        and state is not None
        and (earlier := command_ids.recall(state.remembered_commands, receipt))
    ):
        if earlier == receipt:
            return Ruling("unchanged", (), "duplicate")
        return rejected("id_conflict", f"command_id {command.command_id!r} was already used for another command")

    ruling = _check_guards(state, command, archive) or (
        _CREATING[command.type](command, now, archive, generation)
        if state is None
        else _apply_rule(state, command, now, archive, sequence)
    )
    if rules == 1:
        ruling = version_1.amend(ruling, state, command)
    if receipt is None or ruling.outcome == "rejected" or command.type in _NEVER_REMEMBERED:
        return ruling
    return Ruling(ruling.outcome, (*ruling.events, CommandRemembered(receipt)), ruling.reason, ruling.message)


def decide_lock(slots: Sequence[Slot], command: cmd.Acquire | cmd.Release, now: datetime, sequence: int) -> Ruling:
    """Both commands are safe to repeat as they are, so a lock remembers no ids."""
    if isinstance(command, cmd.Acquire):
        return locks.acquire(slots, command, now, sequence)
    return locks.release(slots, command)


def _apply_rule(state: TaskState, command: Command, now: datetime, archive: Archive, sequence: int) -> Ruling:
    kind = command.type
    if kind in _WIDER_RULES:
        return _WIDER_RULES[kind](state, command, now, archive, sequence)
    if state.is_external:
        if kind in external.THEIRS:
            return external.refuse(command)
        if kind in external.REPORTS:
            return external.confine(_RULES[kind](state, command, now), state, command, now)
    return _RULES[kind](state, command, now)


def _check_guards(state: TaskState | None, command: Command, archive: Archive) -> Ruling | None:
    if state is None:
        if command.attempt_id is not None or command.try_number:
            return rejected("not_found", "the guard names an attempt of a task that is not registered")
        if command.dispatch:
            return rejected("stale_dispatch", f"dispatch {command.dispatch} is not the current one, 0")
    elif refusal := _check_attempt(state, command, archive) or _check_dispatch(state, command):
        return refusal
    if command.if_state is not None and command.if_state != (found := "null" if state is None else named(state)):
        return rejected("stale_state", f"the state is {found}, not {command.if_state}")
    return None


def _check_attempt(state: TaskState, command: Command, archive: Archive) -> Ruling | None:
    wanted = command.try_number
    if command.attempt_id is not None:
        is_live = command.attempt_id.int == state.attempt_id.int
        found = state.try_number if is_live else archive.archived_try(state.task.key, command.attempt_id)
        if found is None:
            return rejected("not_found", f"the task has no attempt {command.attempt_id}")
        if wanted is not None and wanted != found:
            return rejected("not_found", f"attempt {command.attempt_id} is try {found}, not try {wanted}")
        wanted = found
    if wanted is None or wanted == state.try_number:
        return None
    if command.type == "log-digest":
        # A log ends after its attempt's last report, which may have archived it.
        return None
    if archive.has_archived(state.task.key, wanted):
        return rejected("archived", f"try {wanted} has ended; the live attempt is try {state.try_number}")
    return rejected("not_found", f"the task has no try {wanted}")


def _check_dispatch(state: TaskState, command: Command) -> Ruling | None:
    wanted = 1 if command.dispatch is None and command.type == "executor-event" else command.dispatch
    if wanted is None or wanted == state.dispatch:
        return None
    return rejected("stale_dispatch", f"dispatch {wanted} is not the current one, {state.dispatch}")
