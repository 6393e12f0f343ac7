"""A board in this process, whose tables are only as current as the test lets them be."""

import asyncio
from dataclasses import replace

import pytest

from attemptlog.api.shared.context import ApiContext
from attemptlog.api.v1.offers.board import Board, Wish
from attemptlog.api.v1.offers.run_filter import RunFilter
from attemptlog.base.aio import cancel
from attemptlog.client.outgoing import prepare
from attemptlog.log import open_log
from attemptlog.log.gateway import Gateway, message_for
from attemptlog.projector.service import ProjectorService
from attemptlog.tables.database import open_database
from attemptlog.writer.service import WriterService
from tests.support.commands import command

WISH = Wish(["default"], RunFilter(allow=("python /jobs/*",)), 2, frozenset(), frozenset())


@pytest.fixture
async def context(new_stack):
    settings = new_stack("embedded").settings
    async with open_log(settings) as log, open_database(settings) as engine:
        gateway = await Gateway.open(log, 60)
        running = [asyncio.create_task(it) for it in (gateway.run(), WriterService(log, settings).run())]
        yield ApiContext(settings.model_copy(update={"decision_timeout": 60}), log, gateway, engine, None, None)
        await cancel(running)


async def send(context, commands):
    await context.gateway.decide_all([message_for(prepare(it)) for it in commands])


async def submit(context, tasks, script):
    run = {"argv": ["python", script]}
    await send(
        context, [it for task in tasks for it in (command("register", task, run=run), command("schedule", task))]
    )
    projecting = asyncio.create_task(ProjectorService(context.log, context.engine).run())
    await context.catch_up()
    await cancel([projecting])


async def test_rejected_runs_are_decoded_once_and_stale_rows_hide_nothing(context, task, monkeypatch):
    board, decoded, admits = Board(context), [], RunFilter.admits
    monkeypatch.setattr(RunFilter, "admits", lambda self, policy: decoded.append(policy) or admits(self, policy))
    mine = [replace(task, task_id="mine", map_index=index) for index in range(30)]
    await submit(context, [replace(task, map_index=index) for index in range(250)], "/gpu/jobs/x")
    assert await board.offers(WISH) == await board.offers(WISH) == []
    await submit(context, mine, "/jobs/x")
    assert len(await board.offers(WISH)) == 2
    await send(context, [command("queue", it) for it in mine[:-1]])
    assert [it.task for it in await board.offers(WISH)] == mine[-1:]
    assert sum("/gpu/" in policy for policy in decoded) == 250
