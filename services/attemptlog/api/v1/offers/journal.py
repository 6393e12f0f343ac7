"""Which tasks the latest decisions have changed, so that nobody need search the tables to find out."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from attemptlog.log.placement import partition_of
from attemptlog_events.events import TaskRegistered
from attemptlog_events.records import Decision
from attemptlog_events.task import Task
from attemptlog_projections.claims import Waiting

# For each partition, the number in its chain of the last decision that something includes.
Sequences = Mapping[int, int]
_MOST_CHANGES = 24_000
_MOST_PENDING = 500
_CHANGE_NO_OFFER = frozenset({"heartbeat", "put-value", "delete-value", "log-digest"})
_PENDING = (None, "up_for_retry", "up_for_reschedule")


class _Change(NamedTuple):
    sequence: int
    task: Task
    # The attempt, if it is scheduled.
    scheduled: UUID | None
    type: str | None


class _Pages:
    """One partition's changes: all those after `first` and up to `last`."""

    def __init__(self, first: int) -> None:
        self.first = self.last = first
        self.last_scheduled = 0
        self.has_forgotten = False
        self.changes: deque[_Change] = deque()

    def after(self, sequence: int) -> Iterator[_Change]:
        for change in reversed(self.changes):
            if change.sequence <= sequence:
                return
            yield change


class Journal:
    def __init__(self, partitions: int) -> None:
        # Set, and replaced, whenever a task is scheduled.
        self.news = asyncio.Event()
        # The same for an attempt that the scheduler may have to schedule, and each partition's latest such decisions.
        self.pending_news = asyncio.Event()
        self.pending: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=_MOST_PENDING))
        self._partitions = partitions
        self._pages: dict[int, _Pages] = {}

    def note(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            task, live, origin, link = decision.task, decision.live, decision.origin, decision.link
            if origin is None or link is None or (decision.forwarded and (task is None or live is None)):
                continue
            home = partition_of(task.key, self._partitions) if task and decision.forwarded else origin.partition
            pages = self._pages.get(home) or self._pages.setdefault(home, _Pages(link.sequence - 1))
            pages.last = link.sequence
            # A refused claim shows, too, that a row is stale.
            if task and (decision.events or decision.type == "queue") and decision.type not in _CHANGE_NO_OFFER:
                scheduled = live.attempt_id if live is not None and live.state == "scheduled" else None
                self._add(pages, _Change(link.sequence, task, scheduled, decision.type))
                if _leaves_pending(decision):
                    self.pending[home].append(link.sequence)
                    self.pending_news = _announced(self.pending_news)

    def scheduled_between(self, seen: Sequences, projected: Sequences) -> tuple[set[UUID], Sequences] | None:
        """The attempts that became or stayed scheduled, and how far that is known. None if some were not heard of."""
        attempts: set[UUID] = set()
        reached = dict(seen)
        for partition, end in projected.items():
            start, pages = seen.get(partition, 0), self._pages.get(partition)
            if end == start:
                continue
            if pages is None or not pages.first <= start < end:
                return None
            attempts.update(it.scheduled for it in pages.after(start) if it.scheduled and it.sequence <= end)
            reached[partition] = max(start, min(end, pages.last))
        return attempts, reached

    def moved_on(self, projected: Sequences) -> set[Task]:
        """The tasks that the tables may still show as scheduled, but are not."""
        unseen = (it for partition, pages in self._pages.items() for it in pages.after(projected.get(partition, 0)))
        return {change.task for change in unseen if not change.scheduled}

    def far_behind(self, projected: Sequences) -> set[int]:
        """The partitions whose rows are too stale for `moved_on` to tell."""
        return {p for p, pages in self._pages.items() if pages.has_forgotten and projected.get(p, 0) < pages.first}

    def has_unprojected_work(self, projected: Sequences) -> bool:
        return any(pages.last_scheduled > projected.get(partition, 0) for partition, pages in self._pages.items())

    def is_newly_scheduled(self, attempt: Waiting, projected: Sequences) -> bool:
        """Whether the tables lack that it was scheduled, and the row of its cleared predecessor still describes it."""
        if (pages := self._pages.get(attempt.partition)) is None:
            return False
        unseen = (it for it in pages.after(projected.get(attempt.partition, 0)) if it.task == attempt.task)
        if (latest := next(unseen, None)) is None or latest.scheduled != attempt.attempt_id:
            return False
        # Back to the clear, since the row may have been read before the tables came as far as they are now.
        kinds = (it.type for it in pages.after(0) if it.task == attempt.task)
        return next((it for it in kinds if it not in ("finish", "schedule")), "clear") == "clear"

    def spare_the_scheduler(self, decision: Decision) -> None:
        """For a pending attempt that we schedule ourselves."""
        if decision.origin is not None and decision.link is not None:
            with suppress(ValueError):
                self.pending[decision.origin.partition].remove(decision.link.sequence)

    def _add(self, pages: _Pages, change: _Change) -> None:
        pages.changes.append(change)
        if len(pages.changes) > max(200, _MOST_CHANGES // self._partitions):
            pages.first, pages.has_forgotten = pages.changes.popleft().sequence, True
        if change.scheduled:
            pages.last_scheduled = change.sequence
            self.news = _announced(self.news)


def _announced(news: asyncio.Event) -> asyncio.Event:
    news.set()
    return asyncio.Event()


def _leaves_pending(decision: Decision) -> bool:
    if decision.live is None or decision.live.state not in _PENDING or not decision.events:
        return False
    # A publisher may register tasks by the thousand that are no concern of the scheduler's.
    first = decision.events[0]
    return type(first) is not TaskRegistered or first.policy.run is not None or bool(first.policy.locks)
