"""Running a task of an Airflow Dag. The Task SDK starts, heartbeats and reports; we see to it that it ends."""

import asyncio
import os
from pathlib import Path

from attemptlog.base.aio import task_group
from attemptlog.base.errors import NotAllowed, NotFound
from attemptlog.base.retry import retrying
from attemptlog.client.lease import Lease, heartbeat_interval
from attemptlog.client.runs import Run
from attemptlog.worker.claims import Claim, Outcome
from attemptlog.worker.ending import Ending
from attemptlog.worker.host import Host
from attemptlog.worker.process_tree import CannotFork, ProcessTree

_ENTRY = Path(__file__).with_name("airflow_entry.py")
_NEVER_STARTED, _FENCED, _STOPPED = 75, 76, 77
# The SDK hears of a clear with its next heartbeat, which by default is at most this far off.
_SDK_HEARTBEAT_SECONDS = 5
_SDK_HEARTBEAT_SETTING = "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL"


async def run_airflow_task(host: Host, claim: Claim, run: Run) -> Outcome:
    """Returns when no process of the attempt is left."""
    assert run.airflow is not None
    executor, argv = host.executor, [run.airflow.python, str(_ENTRY), run.airflow.dag_file]
    policy = (await executor.patiently(lambda: executor.client.task(claim.task))).policy
    timeout = policy["heartbeat_timeout"]
    lease = Lease.after(0, timeout, host.grace)
    interval = max(1, int(heartbeat_interval(_SDK_HEARTBEAT_SECONDS, timeout)))
    variables = {
        _SDK_HEARTBEAT_SETTING: os.environ.get(_SDK_HEARTBEAT_SETTING, str(interval)),
        **run.env,
        "ATTEMPTLOG_EXECUTION_URL": f"{executor.client.api.url}/execution/",
        "ATTEMPTLOG_ATTEMPT_TOKEN": await executor.patiently(lambda: executor.attempt_token(claim)),
        "ATTEMPTLOG_LEASE_SECONDS": str(lease.term_at) if run.fence else "inf",
    }
    try:
        # The SDK has reported by the time that it exits, so what it leaves behind gets no time to linger.
        grace = lease.kill_at - lease.term_at
        async with host.forked(claim, argv, variables, cwd=run.cwd, linger=0, grace=grace) as tree:
            tree.release()
            host.say(f"{claim}: the Task SDK runs as pid {tree.pid}")
            async with task_group() as group:
                watching = group.create_task(_stop_when_overdue(host, claim, tree, policy.get("run_timeout")))
                ending = await tree.ended
                watching.cancel()
            error = _error(ending)
            await host.end_log(claim, ending.remarks(error))
    except CannotFork as failure:
        return Outcome(str(failure), started=False)
    host.say(f"{claim}: {error or 'the Task SDK has finished'}")
    return Outcome(error, ending.cause is not None or ending.status != _NEVER_STARTED, awaited_for=timeout)


def _error(ending: Ending) -> str | None:
    if ending.cause == "asked":
        return "the worker stopped the Task SDK"
    if ending.cause is not None:
        return ending.describe()
    return {
        0: None,
        _NEVER_STARTED: "the Task SDK did not get to start the attempt",
        _FENCED: "fenced: no heartbeat was acknowledged in time, so the Task SDK was stopped",
        _STOPPED: "the Task SDK was stopped by a signal",
    }.get(ending.status, f"the Task SDK: {ending.describe()}")


async def _stop_when_overdue(host: Host, claim: Claim, tree: ProcessTree, run_timeout: float | None) -> None:
    """Old SDKs can hang for good once their attempt has ended."""
    while (state := await retrying(lambda: _state(host, claim))) in ("queued", "running", "unknown"):
        if state == "running" and run_timeout is not None:
            # For when the SDK is cut off, and so cannot be told. Only the first of these counts.
            tree.limit(run_timeout + _SDK_HEARTBEAT_SECONDS)
        await asyncio.sleep(host.heartbeat_interval or _SDK_HEARTBEAT_SECONDS)
    await asyncio.sleep(_SDK_HEARTBEAT_SECONDS + host.grace)
    host.say(f"{claim}: the Task SDK has outlasted its attempt, so it is being stopped")
    tree.stop(host.grace)


async def _state(host: Host, claim: Claim) -> str | None:
    """None if the task has gone on to another dispatch."""
    try:
        live = await host.executor.client.task(claim.task, fresh=True)
    except NotFound:
        return None
    except NotAllowed:
        return "unknown"
    return live.state if (live.attempt_id, live.dispatch) == (claim.attempt_id, claim.dispatch) else None
