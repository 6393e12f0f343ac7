"""Why no live worker would take a task."""

from collections import defaultdict
from datetime import UTC, datetime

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


async def lack_of_takers(connection: AsyncConnection, state: TaskState) -> str:
    """A sentence to follow what the task is waiting for, or nothing if it needs no worker or has one."""
    if state.policy.run is None or state.state not in _PENDING:
        return ""
    alive = await live_executors(connection, datetime.now(UTC))
    # To a worker whose token leaves the task out, it does not exist. The reverse must hold too.
    workers: dict[str, Capacity] = {it.name: said for it in alive if (said := Announced.of(it)).reach.has(state)}
    if (reason := _reason(state, {name: it for name, it in workers.items() if it.queues})) is None:
        return ""
    if silent := sum(it.queues is None for it in workers.values()):
        return f" No worker is known to take it: {reason}. Live executors that do not say what they take: {silent}."
    return f" No live worker would take it: {reason}."


def _reason(state: TaskState, workers: dict[str, Capacity]) -> str | None:
    try:
        run = parse_run(state.policy.run)
    except BadInput as problem:
        return f"`attemptlog worker` does not understand its {problem}"
    if not workers:
        return "no worker is running"
    queue = state.policy.queue or DEFAULT_QUEUE
    objections: dict[str | None, list[str]] = defaultdict(list)
    for name, capacity in workers.items():
        if queue in (capacity.queues or ()):
            objections[_objection(capacity, run)].append(name)
    if not objections:
        return f"no worker serves its queue {queue!r}"
    if None in objections:
        return None
    return "; ".join(f"on {_some(names)}, {why}" for why, names in list(objections.items())[:_MOST_REASONS])


def _objection(capacity: Capacity, run: Run) -> str | None:
    return capacity.allowed().objection(run) or ("the worker is draining" if capacity.draining else None)


def _some(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
