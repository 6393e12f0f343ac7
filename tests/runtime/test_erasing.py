"""When an API looks for logs to delete."""

from attemptlog import Client
from attemptlog.runtime import erasing
from tests.notifier.support import failing, serving, until
from tests.support.commands import command


async def test_an_idle_api_leaves_the_tables_alone_until_a_task_is_forgotten(new_stack, task, monkeypatch):
    settings, sweeps = new_stack("embedded", partitions=1).settings, []

    async def sweep(*_):
        sweeps.append(None)

    monkeypatch.setattr(erasing, "sweep_logs", sweep)
    monkeypatch.setattr(erasing, "_ROUND_SECONDS", 0)
    monkeypatch.setattr(erasing, "_IDLE_ROUND_SECONDS", 3600)
    async with serving(settings, "writer", "api"), Client(settings=settings) as client:
        await client.send_all(failing(task))
        await until(lambda: sweeps)
        assert len(sweeps) == 1
        assert (await client.send(command("forget", task))).accepted
        await until(lambda: len(sweeps) > 1)
