"""How rules version 1 differed from today's, so that what it decided can still be decided again."""

from datetime import timedelta
from typing import Any, Final

from msgspec.structs import replace

from attemptlog_events import events as ev
from attemptlog_events.commands import Command, Finish, Register
from attemptlog_events.policy import policy_of
from attemptlog_events.rules.ruling import UNCHANGED, Ruling
from attemptlog_events.state import TaskState

COMMANDS: Final = (
    *("register", "schedule", "queue", "start", "heartbeat", "finish", "resume", "clear", "mark", "executor-event"),
    *("heartbeat-timeout", "queue-timeout", "orphan", "put-value", "delete-value", "import", "import-history"),
)
_LATER_FIELDS: Final = frozenset({"if_state", "owner_only", "queue", "priority", "not_before", "run_timeout", "locks"})


def unknown_in(document: dict[str, Any]) -> str | None:
    """Why a command that is valid today was not."""
    policy = document.get("policy") or {}
    if unknown := sorted(_LATER_FIELDS.intersection((*document, *policy))):
        return f"{unknown[0]}: is not a known field"
    return "kind: should be 'xcom' or 'rendered'" if document.get("kind") == "result" else None


def amend(ruling: Ruling, state: TaskState | None, command: Command) -> Ruling:
    """Turns today's ruling into that of version 1."""
    if state is None or ruling.outcome != "applied":
        return ruling
    if isinstance(command, Register) and policy_of(command) == state.policy:
        return UNCHANGED
    if isinstance(command, Finish) and command.state == state.state:
        return UNCHANGED
    return replace(ruling, events=tuple(_amended(event, command) for event in ruling.events))


def _amended(event: ev.Event, command: Command) -> ev.Event:
    if isinstance(event, ev.AttemptQueued):
        return replace(event, run=None)
    if isinstance(event, ev.AttemptStarted):
        return replace(event, fencing_token=0)
    if isinstance(event, ev.AttemptAllocated) and event.delay and isinstance(command, Finish) and command.end_date:
        return replace(event, due_at=command.end_date + timedelta(seconds=event.delay.seconds))
    return event
