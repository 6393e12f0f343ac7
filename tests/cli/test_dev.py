"""`attemptlog dev` as a user runs it, killed in the middle of its work."""

import asyncio
import os
import stat
import sys
from contextlib import aclosing, suppress
from dataclasses import replace

import psutil
import pytest

from attemptlog import Client, Settings, Unavailable
from attemptlog.client.http import ApiClient, task_query
from attemptlog.launcher import Child
from tests.support.commands import command, retried_then_cleared

pytestmark = pytest.mark.slow


def start_dev(data, adapter, log):
    argv = [sys.executable, "-m", "attemptlog", "dev", "--data", str(data), "--port", "0"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("ATTEMPTLOG_")}
    dev = Child([*argv, *(["--kafka"] if adapter == "kafka" else [])], log=log, env=env, grace=60)
    dev.wait_until(lambda: "#token=" in log.read_text(), timeout=240)
    return dev


async def test_every_returned_decision_survives_kill_9_and_no_child_does(adapter, task, tmp_path):
    data, returned = tmp_path / "data", []

    async def load(api, name):
        with suppress(Unavailable):
            for index in range(10_000):
                for each in retried_then_cleared(replace(task, task_id=name, map_index=index)):
                    returned.append(await api.send(each))

    with start_dev(data, adapter, tmp_path / "first.log") as dev:
        assert stat.S_IMODE((data / "env").stat().st_mode) == 0o600
        children = psutil.Process(dev.pid).children(recursive=True)
        assert bool(children) == (adapter == "kafka")
        async with ApiClient.from_settings(Settings.load(data=data), patience=0) as api, asyncio.timeout(120):
            senders = asyncio.gather(*(load(api, f"t{number}") for number in range(4)))
            while len(returned) < 150:
                await asyncio.sleep(0.01)
            # Not its process group: the children must go by themselves.
            psutil.Process(dev.pid).kill()
            await senders

    with start_dev(data, adapter, tmp_path / "second.log") as dev:
        assert [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE] == []
        settings, missing = Settings.load(data=data), {decision.origin: decision for decision in returned}
        async with Client(settings=settings) as client, aclosing(client.follow({})) as stored, asyncio.timeout(60):
            async for decision, _ in stored:
                assert missing.pop(decision.origin, decision).to_json() == decision.to_json()
                if not missing:
                    break
        finished = next(it for it in returned if it.live.state == "success")
        async with ApiClient.from_settings(settings) as api:
            tries = (await api.get("/v1/tries", task_query(finished.task) | {"fresh": True}))["tries"]
            assert tries[-1]["attempt_id"] == str(finished.live.attempt_id)
            assert (await api.send(command("clear", finished.task))).live.try_number == 4
        assert dev.stop() == 0
