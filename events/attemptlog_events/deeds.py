"""Who did what, whether they did it here or in Airflow."""

from typing import Final, NamedTuple

from attemptlog_events.events import ExternalObserved
from attemptlog_events.records import Decision

_AS_COMMAND: Final = {"cleared": "clear", "marked": "mark"}


class Deed(NamedTuple):
    type: str | None
    actor: str | None


def deed_of(decision: Decision) -> Deed:
    """A clear or a mark made in Airflow counts as one, and as that of its user, not of the scheduler that saw it."""
    for event in decision.events if decision.type == "observe" else ():
        if type(event) is ExternalObserved and event.action is not None:
            return Deed(_AS_COMMAND[event.action], event.by)
    return Deed(decision.type, decision.actor)
