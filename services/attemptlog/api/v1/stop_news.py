"""Which attempts the latest decisions have told to stop, and who is waiting to hear of that."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from uuid import UUID

from attemptlog.log.gateway import Gateway
from attemptlog_events import events as ev
from attemptlog_events.records import Decision
from attemptlog_events.task import Task

# An attempt's UUID, and one of its dispatches.
Dispatch = tuple[UUID, int]
_MOST_REMEMBERED = 20_000
# A worker knows of what it has sent itself.
_NO_NEWS = frozenset({"heartbeat", "start", "finish", "put-value", "register", "schedule"})


class Stop(NamedTuple):
    dispatch: Dispatch
    task: Task
    heard_at: float


class StopNews:
    """It knows only the decisions that this process has read, and says how far back those go."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._complete_since = time.monotonic()
        self._was_blind = False
        self._stops: OrderedDict[Dispatch, Stop] = OrderedDict()
        self._claimants: OrderedDict[Dispatch, str] = OrderedDict()
        self._waiting: dict[Dispatch | str, set[asyncio.Queue[Stop]]] = {}
        gateway.listeners.append(self._note)

    def complete_for(self) -> float:
        """For how many seconds it cannot have missed a stop."""
        if self._was_blind:
            # A partition is taken up again at its head, and that may have been just now.
            self._complete_since = time.monotonic()
        self._was_blind = bool(self._gateway.unreadable)
        return min(time.monotonic() - self._complete_since, *self._gateway.answering_for().values())

    @contextmanager
    def about(self, dispatches: Collection[Dispatch], executor: str | None) -> Iterator[asyncio.Queue[Stop]]:
        """The past and coming stops of these dispatches, and the coming ones of whatever the executor has claimed."""
        stops: asyncio.Queue[Stop] = asyncio.Queue()
        for dispatch in dispatches:
            if stop := self._stops.get(dispatch):
                stops.put_nowait(stop)
        subjects: set[Dispatch | str] = {*dispatches, executor} if executor else {*dispatches}
        for subject in subjects:
            self._waiting.setdefault(subject, set()).add(stops)
        try:
            yield stops
        finally:
            for subject in subjects:
                self._waiting[subject].remove(stops)
                if not self._waiting[subject]:
                    del self._waiting[subject]

    def _note(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if decision.type in _NO_NEWS or (task := decision.task) is None or (live := decision.live) is None:
                continue
            for event in decision.events:
                if type(event) is ev.AttemptQueued and event.executor:
                    self._claimants[live.attempt_id, event.dispatch] = event.executor
                    if len(self._claimants) > _MOST_REMEMBERED:
                        self._claimants.popitem(last=False)
                elif type(event) in (ev.RestartRequested, ev.AttemptMarked, ev.HoldEnded):
                    attempt = next((it.attempt for it in decision.events if type(it) is ev.AttemptArchived), live)
                    self._tell(Stop((attempt.attempt_id, attempt.dispatch), task, time.monotonic()))

    def _tell(self, stop: Stop) -> None:
        self._stops.setdefault(stop.dispatch, stop)
        if len(self._stops) > _MOST_REMEMBERED:
            self._complete_since = max(self._complete_since, self._stops.popitem(last=False)[1].heard_at)
        for subject in (stop.dispatch, self._claimants.pop(stop.dispatch, "")):
            for stops in self._waiting.get(subject, ()):
                stops.put_nowait(stop)
