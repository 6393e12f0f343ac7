"""Which workers are alive, by their own word."""

from datetime import UTC, datetime

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict

from attemptlog.api.shared.announced import Announced
from attemptlog.api.shared.auth import LimitedReader, LimitedWorker
from attemptlog.api.shared.bodies import documented_body, read_model
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Fresh
from attemptlog.client.workers import Capacity, Workers, WorkerTask, WorkerView
from attemptlog.tables.database import database_errors, reading
from attemptlog_events.fields import Name, Seconds
from attemptlog_projections.presence import announce_executor, live_executors, tasks_in_hand

router = APIRouter(prefix="/v1")


class Announcement(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    name: Name
    timeout: Seconds
    capacity: Capacity | None = None


_SCHEMA = Announcement.model_json_schema()
_SCHEMA["properties"]["capacity"] = _SCHEMA.pop("$defs")["Capacity"]


@router.put("/executors", status_code=204, **documented_body(_SCHEMA))
async def announce(request: Request, context: Context, caller: LimitedWorker) -> None:
    """An executor says that it is alive. It counts as gone if it does not say so again within `timeout` seconds."""
    announcement, reach, now = await read_model(request, Announcement), caller.reach, datetime.now(UTC)
    announced = Announced(**dict(announcement.capacity or Capacity()), reach=reach)
    # A bad pattern is refused here, or it would spoil every later explanation of why a task waits.
    announced.allowed()
    if reach.is_limited:
        async with reading(context.engine) as connection:
            namesakes = await live_executors(connection, now, announcement.name)
        # It must not declare another's worker gone, and a refusal would tell it that there is one.
        if not all(reach.covers(Announced.of(it).reach) for it in namesakes):
            return
    capacity = announced.model_dump_json() if announcement.capacity or reach.is_limited else None
    with database_errors():
        async with context.engine.begin() as connection:
            await announce_executor(connection, announcement.name, announcement.timeout, now, capacity)


@router.get("/workers")
async def list_workers(context: Context, caller: LimitedReader, fresh: Fresh = None) -> Workers:
    """The executors that are alive, each with what it would take and the attempts that it has queued or holds.

    A limited token sees those whose own limits lie within its own. Of others it sees the name while they have its task.
    """
    await context.freshen(fresh)
    now = datetime.now(UTC)
    async with reading(context.engine) as connection:
        alive, in_hand = await live_executors(connection, now), await tasks_in_hand(connection, now, caller.reach)
    views = []
    for it in alive:
        announced = Announced.of(it)
        capacity = announced.model_dump(exclude={"reach"}) if caller.reach.covers(announced.reach) else {}
        tasks = [WorkerTask.model_validate(task, from_attributes=True) for task in in_hand.get(it.name, ())]
        if capacity or tasks:
            views.append(WorkerView(name=it.name, seen_at=it.seen_at, tasks=tasks, **capacity))
    return Workers(workers=views)
