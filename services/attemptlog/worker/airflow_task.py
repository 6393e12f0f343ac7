"""Running a task of an Airflow Dag. The Task SDK starts, heartbeats and reports; we see to it that it ends."""

import asyncio
from pathlib import Path

from attemptlog.base.aio import task_group
from attemptlog.base.errors import NotAllowed, NotFound
from attemptlog.client.http import task_query
from attemptlog.client.runs import AirflowTask
from attemptlog.worker.claims import Claim, persistently
from attemptlog.worker.host import Host
from attemptlog.worker.process_tree import CannotFork, ProcessTree
from attemptlog.worker.supervisor import Outcome

_ENTRY = Path(__file__).with_name("airflow_entry.py")
_NEVER_STARTED = 75
# The SDK hears of a clear with its next heartbeat, which by default is at most this far off.
_SDK_HEARTBEAT_SECONDS = 5


async def run_airflow_task(host: Host, claim: Claim, airflow: AirflowTask) -> Outcome:
    """Returns when no process of the attempt is left."""
    access = {
        "ATTEMPTLOG_EXECUTION_URL": f"{host.executor.api.url}/execution/",
        "ATTEMPTLOG_ATTEMPT_TOKEN": await persistently(lambda: host.executor.attempt_token(claim)),
    }
    try:
        async with host.forked(claim, [airflow.python, str(_ENTRY), airflow.dag_file], access) as tree:
            tree.release()
            host.say(f"{claim}: the Task SDK runs as pid {tree.pid}")
            async with task_group() as group:
                watching = group.create_task(_stop_when_overdue(host, claim, tree))
                ending = await tree.ended
                watching.cancel()
            await host.flush_log(claim)
    except CannotFork as error:
        return Outcome(str(error), started=False)
    host.say(f"{claim}: the Task SDK {ending.describe()}")
    if ending.cause is None and ending.status == _NEVER_STARTED:
        return Outcome("the Task SDK did not get to start the attempt", started=False)
    if ending.cause == "asked":
        return Outcome("the worker stopped the Task SDK")
    return Outcome(None if ending.status == 0 else f"the Task SDK: {ending.describe()}")


async def _stop_when_overdue(host: Host, claim: Claim, tree: ProcessTree) -> None:
    """Old SDKs can hang for good once their attempt has ended."""
    while await persistently(lambda: _is_wanted(host, claim)):
        await asyncio.sleep(host.heartbeat_interval)
    await asyncio.sleep(_SDK_HEARTBEAT_SECONDS + host.grace)
    host.say(f"{claim}: the Task SDK has outlasted its attempt, so it is being stopped")
    tree.stop(host.grace)


async def _is_wanted(host: Host, claim: Claim) -> bool:
    try:
        live = (await host.executor.api.get("/v1/tries", task_query(claim.task) | {"fresh": True}))["task"]
    except NotFound:
        return False
    except NotAllowed:
        return True
    is_ours = (live["attempt_id"], live["dispatch"]) == (str(claim.attempt_id), claim.dispatch)
    return is_ours and live["state"] in ("queued", "running")
