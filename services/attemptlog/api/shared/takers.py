"""Why no live worker would take a task."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.api.shared.announced import Announced
from attemptlog.base.errors import BadInput
from attemptlog.client.runs import Run, parse_run
from attemptlog.client.workers import Capacity
from attemptlog_events.policy import DEFAULT_QUEUE
from attemptlog_events.state import TaskState
from attemptlog_projections.presence import live_executors

_PENDING = (None, "scheduled", "up_for_retry", "up_for_reschedule")
_MOST_REASONS = 3


@dataclass(frozen=True)
class Takers:
    """The live executors by name, read once for any number of tasks."""

    announced: dict[str, Announced]

    @classmethod
    async def alive(cls, connection: AsyncConnection) -> Self:
        return cls({it.name: Announced.of(it) for it in await live_executors(connection, datetime.now(UTC))})

    def lack(self, state: TaskState) -> str:
        """A sentence to follow what the task is waiting for, or nothing if it needs no worker or has one."""
        if not _needs_worker(state):
            return ""
        # To a worker whose token leaves the task out, it does not exist. The reverse must hold too.
        workers: dict[str, Capacity] = {name: it for name, it in self.announced.items() if it.reach.has(state)}
        if (reason := _reason(state, {name: it for name, it in workers.items() if it.queues})) is None:
            return ""
        if silent := sum(it.queues is None for it in workers.values()):
            unknown = f"Live executors that do not say what they take: {silent}."
            return f" No worker is known to take it: {reason}. {unknown}"
        return f" No live worker would take it: {reason}."


async def lack_of_takers(connection: AsyncConnection, state: TaskState) -> str:
    return (await Takers.alive(connection)).lack(state) if _needs_worker(state) else ""


def _needs_worker(state: TaskState) -> bool:
    return state.policy.run is not None and state.state in _PENDING


def _reason(state: TaskState, workers: dict[str, Capacity]) -> str | None:
    try:
        run = parse_run(state.policy.run)
    except BadInput as problem:
        return f"`attemptlog worker` does not understand its {problem}"
    if not workers:
        return "no worker is running"
    queue = state.policy.queue or DEFAULT_QUEUE
    objections: dict[str, list[str]] = defaultdict(list)
    for name, capacity in workers.items():
        if queue in (capacity.queues or ()):
            if (objection := _objection(capacity, run)) is None:
                return None
            objections[objection].append(name)
    if not objections:
        return f"no worker serves its queue {queue!r}"
    return "; ".join(f"on {_some(names)}, {why}" for why, names in list(objections.items())[:_MOST_REASONS])


def _objection(capacity: Capacity, run: Run) -> str | None:
    return capacity.allowed().objection(run) or ("the worker is draining" if capacity.draining else None)


def _some(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
