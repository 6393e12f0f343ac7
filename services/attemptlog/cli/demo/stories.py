"""What the demo does, and the tables that it leaves."""

import asyncio
import glob
import shlex
import sys
from dataclasses import asdict
from typing import Any

from attemptlog.base.aio import task_group
from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.cli.demo import jobs
from attemptlog.cli.demo.narrator import Narrator
from attemptlog.cli.output import Columns, Format, print_items, state_in, task_in
from attemptlog.client.admission import Allowed
from attemptlog.client.client import Client
from attemptlog.runtime.local import local_stack
from attemptlog.worker.claims import Executor
from attemptlog.worker.host import Host
from attemptlog.worker.service import Worker
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED

_JOBS = [sys.executable, "-I", "-S", jobs.__file__]
_ONLY_THE_JOBS = shlex.join([*map(glob.escape, _JOBS), "*"])
_FLAKY, _CLEARED = Task("demo", "today", "flaky"), Task("demo", "today", "slow_cleanup")
_PATIENCE_SECONDS = 120
_LIVE_COLUMNS: Columns = {
    "task": task_in,
    "try": lambda it: it["try_number"],
    "state": state_in,
    "attempt": lambda it: it["attempt_id"],
}
_ARCHIVE_COLUMNS: Columns = {
    **_LIVE_COLUMNS,
    "archived by": lambda it: it["archive_reason"],
    "stop evidence": lambda it: it["stop_evidence"],
}


async def show_demo(local: Settings) -> None:
    async with (
        local_stack(local, port=0) as settings,
        Client.through_api(settings) as client,
        task_group() as group,
    ):
        narrator = Narrator(client)
        host = Host(
            Executor(client), client.api, lambda _: None, grace=10, heartbeat_interval=0.2, echo=narrator.hear_job
        )
        working = group.create_task(Worker(host, Allowed([_ONLY_THE_JOBS]), concurrency=1).run())
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await _retry(client, narrator)
                await _running_clear(client, narrator, str(settings.data / "job.lock"))
            await _print_tables(client)
        except TimeoutError:
            raise AttemptlogError(f"the demo did not finish within {_PATIENCE_SECONDS} s") from None
        finally:
            host.shutdown.ask()
            await working


async def _retry(client: Client, narrator: Narrator) -> None:
    narrator.begin("1. A flaky job fails. One decision archives its attempt and allocates the next, with a new UUID.")
    await _submit(client, _FLAKY, ["flaky"], retries=1, retry_delay=0.3)
    await _follow_to_success(narrator, _FLAKY)


async def _running_clear(client: Client, narrator: Narrator, lock: str) -> None:
    narrator.begin("2. A running job is cleared. Its replacement is allocated only when its process has gone.")
    await _submit(client, _CLEARED, ["slow-to-stop", lock])
    await narrator.follow(_CLEARED, until=lambda: bool(narrator.job_output))
    await client.send({"type": "clear", "task": asdict(_CLEARED)})
    await _follow_to_success(narrator, _CLEARED)


async def _submit(client: Client, task: Task, arguments: list[str], **policy: Any) -> None:
    await client.send({"type": "register", "task": asdict(task), "run": {"argv": [*_JOBS, *arguments]}, **policy})


async def _follow_to_success(narrator: Narrator, task: Task) -> None:
    await narrator.follow(task, until=lambda: narrator.state in FINISHED)
    if narrator.state != "success":
        raise AttemptlogError(f"{task} ended as {narrator.state}, which the demo does not expect")


async def _print_tables(client: Client) -> None:
    tries = [it.to_dict() for task in (_FLAKY, _CLEARED) for it in await client.tries(task)]
    print("\nLive attempts (table task_instance)\n")
    print_items([it for it in tries if it["live"]], _LIVE_COLUMNS, Format.table)
    print("\nArchived attempts (table task_instance_history)\n")
    print_items([it for it in tries if not it["live"]], _ARCHIVE_COLUMNS, Format.table)
