"""Who has the locks that a task waits for, in plain words."""

from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.explain.words import quoted
from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.rules.locks import has_room
from attemptlog_events.state import TaskState
from attemptlog_projections.locks import holders

_HOLDERS_NAMED = 3


async def lock_blockers(connection: AsyncConnection, state: TaskState, reach: Reach = EVERYTHING) -> str:
    """Sentences to append to what the task is waiting for."""
    if not (state.awaits_locks and (wanted := state.policy.locks)):
        return ""
    others = [it.slot for it in await holders(connection, list(wanted)) if it.slot.task != state.task]
    visible = {it.slot.task for it in await holders(connection, list(wanted), reach)} if reach.is_limited else None
    sentences = []
    for name, limit in wanted.items():
        slots = [slot for slot in others if slot.lock == name]
        if not has_room([slot.limit for slot in slots], limit):
            tasks = [str(slot.task) for slot in slots if visible is None or slot.task in visible]
            more = f" and {len(tasks) - _HOLDERS_NAMED} more" if len(tasks) > _HOLDERS_NAMED else ""
            named = ", ".join(tasks[:_HOLDERS_NAMED]) + more or "a task that this token does not show"
            sentences.append(f" {quoted(name)} is held by {named}.")
    return "".join(sentences) or " They have free slots, which the scheduler gives to earlier waiters first."
