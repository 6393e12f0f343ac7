"""Where an attempt's time went, for the timeline."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise
from typing import Literal

from attemptlog.client.views import TryView
from attemptlog_events.events import AttemptStarted, HoldEnded
from attemptlog_events.records import Decision
from attemptlog_events.vocabulary import FINISHED

Kind = Literal["waiting", "backoff", "queued", "running", "stopping", "paused"]
# From this time on the attempt was in this phase, or in none.
_Change = tuple[datetime, Kind | None]
_KINDS: dict[str | None, Kind] = {
    None: "waiting",
    "scheduled": "waiting",
    "up_for_retry": "backoff",
    "queued": "queued",
    "running": "running",
    "restarting": "stopping",
    "deferred": "paused",
    "awaiting_input": "paused",
    "up_for_reschedule": "paused",
}


@dataclass(frozen=True)
class Phase:
    kind: Kind
    start: datetime
    # None while it lasts.
    end: datetime | None


def phases_of(attempt: TryView, decisions: Sequence[Decision]) -> list[Phase]:
    """From the decisions, oldest first. Where they do not reach back, as after an import, the row's dates serve."""
    changes = list(_decided(attempt.try_number, decisions))
    earlier = [change for change in _dated(attempt) if not changes or change[0] < changes[0][0]]
    changes = earlier + changes
    if attempt.archived_at is not None:
        changes.append((attempt.archived_at, None))
    starts = [(next(run)[0], kind) for kind, run in groupby(changes, key=lambda change: change[1])]
    phases = [Phase(kind, start, end) for (start, kind), (end, _) in pairwise(starts) if kind is not None]
    if starts and starts[-1][1] is not None:
        phases.append(Phase(starts[-1][1], starts[-1][0], None))
    return phases


def _decided(try_number: int, decisions: Iterable[Decision]) -> Iterator[_Change]:
    held = False
    for decision in decisions:
        for event in decision.events:
            if isinstance(event, AttemptStarted | HoldEnded):
                held = isinstance(event, AttemptStarted)
        if decision.live is not None and decision.live.try_number == try_number:
            marked_while_held = held and decision.live.state in FINISHED
            yield decision.at, "stopping" if marked_while_held else _KINDS.get(decision.live.state)


def _dated(attempt: TryView) -> list[_Change]:
    dates: list[tuple[datetime | None, Kind | None]] = [
        (attempt.queued_at, "queued"),
        (attempt.start_date, "running"),
        (attempt.end_date, None),
    ]
    return sorted(((at, kind) for at, kind in dates if at is not None), key=lambda change: change[0])
