"""The route behind the queues of the overview and of the workers' view."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.takers import Takers
from attemptlog.api.web.answers import Answer
from attemptlog.tables.database import reading
from attemptlog_events.task import Task
from attemptlog_projections.backlogs import backlogs

_MOST_QUEUES = 50
_MOST_COUNTED = 1000

router = APIRouter()


class Queue(BaseModel):
    name: str
    waiting: int
    uncounted: bool
    # The rest is of the task that is first in line.
    task: Task
    since: datetime
    no_taker: str


class Queues(Answer):
    queues: list[Queue]


@router.get("/queues")
async def list_queues(context: Context, caller: LimitedReader) -> Queues:
    """Those in which tasks wait."""
    async with reading(context.engine) as connection:
        found = await backlogs(connection, caller.reach, _MOST_QUEUES, _MOST_COUNTED + 1)
        takers = await Takers.alive(connection)
    return Queues(
        queues=[
            Queue(
                name=name,
                waiting=min(tasks, _MOST_COUNTED),
                uncounted=tasks > _MOST_COUNTED,
                task=first.task,
                since=first.state_since,
                no_taker=takers.lack(first).strip(),
            )
            for name, first, tasks in found
        ]
    )
