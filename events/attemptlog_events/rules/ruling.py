"""What a rule returns."""

from typing import Final

from msgspec import Struct

from attemptlog_events.commands import BaseCommand
from attemptlog_events.events import Event
from attemptlog_events.state import TaskState
from attemptlog_events.vocabulary import Outcome, Reason


class Ruling(Struct, frozen=True, gc=False):
    outcome: Outcome
    events: tuple[Event, ...] = ()
    reason: Reason | None = None
    message: str | None = None


UNCHANGED: Final = Ruling("unchanged")


def applied(*events: Event) -> Ruling:
    return Ruling("applied", events)


def rejected(reason: Reason, message: str, *events: Event) -> Ruling:
    return Ruling("rejected", events, reason, message)


def invalid_state(state: TaskState, command: BaseCommand) -> Ruling:
    return rejected(
        "invalid_state", f"{command.type} does not apply to try {state.try_number}, whose state is {named(state)}"
    )


def named(state: TaskState) -> str:
    return state.state or "null"
