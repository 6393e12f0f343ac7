"""Who has the locks that a task waits for."""

from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.explain.words import quoted
from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.rules.locks import has_room
from attemptlog_events.state import TaskState
from attemptlog_events.task import Task
from attemptlog_projections.locks import holders

_HOLDERS_NAMED = 3


@dataclass(frozen=True)
class FullLock:
    name: str
    # The first few that the token shows, and how many more it shows.
    holders: list[Task]
    more: int


async def full_locks(connection: AsyncConnection, state: TaskState, reach: Reach = EVERYTHING) -> list[FullLock]:
    """Those that the task waits for and that have no slot for it."""
    if not (state.awaits_locks and (wanted := state.policy.locks)):
        return []
    others = [it.slot for it in await holders(connection, list(wanted)) if it.slot.task != state.task]
    visible = {it.slot.task for it in await holders(connection, list(wanted), reach)} if reach.is_limited else None
    full = []
    for name, limit in wanted.items():
        slots = [slot for slot in others if slot.lock == name]
        if not has_room([slot.limit for slot in slots], limit):
            tasks = [slot.task for slot in slots if visible is None or slot.task in visible]
            full.append(FullLock(name, tasks[:_HOLDERS_NAMED], len(tasks[_HOLDERS_NAMED:])))
    return full


async def lock_blockers(connection: AsyncConnection, state: TaskState, reach: Reach = EVERYTHING) -> str:
    """Sentences to append to what the task is waiting for."""
    if not state.awaits_locks:
        return ""
    sentences = "".join(map(_sentence, await full_locks(connection, state, reach)))
    return sentences or " They have free slots, which the scheduler gives to earlier waiters first."


def _sentence(lock: FullLock) -> str:
    named = ", ".join(map(str, lock.holders)) + (f" and {lock.more} more" if lock.more else "")
    return f" {quoted(lock.name)} is held by {named or 'a task that this token does not show'}."
