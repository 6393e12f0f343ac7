"""A projector service in the test's own loop."""

import asyncio
from contextlib import asynccontextmanager

from attemptlog.base.aio import cancel, task_group
from attemptlog.log import open_log
from attemptlog.projector.service import ProjectorService
from attemptlog.tables.database import open_database
from attemptlog_projections.tables import TABLES
from tests.support.history import execute


@asynccontextmanager
async def projecting(settings):
    async with open_log(settings) as log, open_database(settings) as engine, task_group() as group:
        service = ProjectorService(log, engine)
        running = group.create_task(service.run())
        yield service
        await cancel([running])


async def until(condition):
    async with asyncio.timeout(120):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.05)


async def decided(stream, *commands):
    await stream.publish(commands)
    await stream.decide()


async def is_in(stack, task, state):
    live = TABLES.live
    return await execute(stack, live.select().with_only_columns(live.c.state).filter_by(run_id=task.run_id)) == [
        (state,)
    ]
