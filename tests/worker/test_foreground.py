"""What `run` does while it waits for locks."""

import asyncio
from dataclasses import replace

import pytest

from attemptlog import Client
from attemptlog.client.runs import Run
from attemptlog.worker.claims import Executor
from attemptlog.worker.foreground import Foreground
from attemptlog.worker.host import Host
from tests.support.commands import command
from tests.worker.support import eventually


@pytest.mark.parametrize("is_interrupted", [False, True])
async def test_a_waiter_leaves_no_slot_taken(attemptlog_embedded, task, is_interrupted):
    stack, locks, said = attemptlog_embedded, {"db": 1}, []
    stack.send_all([command("register", task, locks=locks), command("schedule", task)])
    stack.wait_for(task, "scheduled", awaits_locks=False)
    async with Client.through_api(stack.settings) as client:
        host = Host(Executor(client), client.api, said.append, grace=1, heartbeat_interval=5)
        foreground = Foreground(host, replace(task, task_id="tonight"), {"locks": locks}, Run(argv=("true",)))
        running = asyncio.create_task(foreground.run())
        await asyncio.to_thread(eventually, lambda: str(task) in "".join(said))
        if is_interrupted:
            host.shutdown.ask()
            assert await running is None
        stack.send(command("mark", task, state="failed"))
        assert is_interrupted or (await running).state == "success"
    eventually(lambda: not stack.client.locks())
