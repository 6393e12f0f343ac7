"""Who marked or cleared a try, so that its state is not taken for its own outcome."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from attemptlog_events import events as ev
from attemptlog_events.deeds import deed_of
from attemptlog_events.records import Decision


@dataclass(frozen=True)
class Intervention:
    kind: Literal["marked", "cleared"]
    at: datetime
    actor: str | None
    note: str | None
    # The state that a mark gave.
    state: str | None = None
    in_airflow: bool = False


def interventions_in(try_number: int, decisions: Iterable[Decision]) -> list[Intervention]:
    """Those that still stand: a mark, a clear, or a mark and then a clear. The decisions come oldest first."""
    standing: list[Intervention] = []
    for decision in decisions:
        if (attempt := decision.archived or decision.live) is None or attempt.try_number != try_number:
            continue
        who = (decision.at, deed_of(decision).actor, decision.note)
        for event in decision.events:
            match event:
                case ev.AttemptMarked():
                    standing = [Intervention("marked", *who, event.state)]
                case ev.RestartRequested():
                    standing = [Intervention("cleared", *who)]
                case ev.AttemptArchived():
                    standing = [*standing, Intervention("cleared", *who)]
                case ev.AttemptReset():
                    standing = []
                case ev.ExternalObserved(action="marked"):
                    standing = [Intervention("marked", *who, event.state, in_airflow=True)]
                case ev.ExternalObserved(action="cleared"):
                    marks = [it for it in standing if it.kind == "marked"]
                    standing = [*marks, Intervention("cleared", *who, in_airflow=True)]
    return standing
