"""GET /v1/locks."""

from collections import defaultdict

from fastapi import APIRouter

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Fresh
from attemptlog.client.lock_views import HolderView, Locks, LockView, WaiterView
from attemptlog.tables.database import reading
from attemptlog_projections.locks import Holder, Waiter, holders, waiters

_WAITERS_SHOWN = 100

router = APIRouter(prefix="/v1")


@router.get("/locks")
async def list_locks(context: Context, caller: LimitedReader, fresh: Fresh = None) -> Locks:
    """Each lock that is held or waited for, with its holders, and its first waiters in the order of their turns."""
    await context.freshen(fresh)
    holding: defaultdict[str, list[Holder]] = defaultdict(list)
    waiting: defaultdict[str, list[Waiter]] = defaultdict(list)
    async with reading(context.engine) as connection:
        for holder in await holders(connection, reach=caller.reach):
            holding[holder.slot.lock].append(holder)
        for waiter in await waiters(connection, _WAITERS_SHOWN, caller.reach):
            for name in waiter.locks:
                waiting[name].append(waiter)
    return Locks(locks=[_view(name, holding[name], waiting[name]) for name in sorted({*holding, *waiting})])


def _view(name: str, holding: list[Holder], waiting: list[Waiter]) -> LockView:
    lacking = [waiter for waiter in waiting if not any(waiter.has(it.slot) for it in holding)]
    by_set = {tuple(sorted(waiter.locks.items())): waiter.alike for waiter in waiting}
    return LockView(
        name=name,
        limit=min([it.slot.limit for it in holding] or [waiting[0].locks[name]]),
        holders=[
            HolderView(task=slot.task, try_number=try_number, state=state, token=slot.token, since=slot.taken_at)
            for slot, _, try_number, state in holding
        ],
        waiters=[WaiterView(task=it.task, priority=it.priority, since=it.since) for it in lacking[:_WAITERS_SHOWN]],
        waiting=sum(by_set.values()) - (len(waiting) - len(lacking)),
    )
