"""One workload as one attempt. It is supervised as any command is, and only its start differs."""

import asyncio
import json
import socket
from functools import partial

from msgspec.structs import replace

from attemptlog.base.aio import task_group
from attemptlog.base.errors import AttemptlogError, NotFound, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.client.dispatches import CLAIM_KEY_HEADER
from attemptlog.client.runs import Run
from attemptlog.worker.claims import Claim, Executor, Outcome
from attemptlog.worker.host import Host
from attemptlog.worker.supervisor import supervise
from attemptlog.worker.workloads.forks import ForkServer

# The executor puts a lost workload back, but first another scheduler may have to adopt the task.
_LOST_WORKLOAD_SECONDS = 400


async def run_workload(host: Host, claim: Claim, run: Run, server: ForkServer) -> Outcome:
    """Returns when no process of the attempt is left."""
    assert run.workload is not None
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        async with task_group() as group:
            delivering = group.create_task(_deliver(host.executor, run.workload, ours))
            outcome = await supervise(
                host, claim, replace(run, argv=(server.python,)), start_guardian=partial(server.fork, theirs)
            )
            delivering.cancel()
    return outcome


async def _deliver(executor: Executor, workload: str, mail: socket.socket) -> None:
    """Through a socket, so that the token is in no file, argument or variable. The task asks once it is let go."""
    loop = asyncio.get_running_loop()
    await loop.sock_recv(mail, 1)
    try:
        letter = {"workload": await retrying(lambda: _fetch(executor, workload), patience=_LOST_WORKLOAD_SECONDS)}
    except AttemptlogError as error:
        letter = {"problem": str(error)}
    await loop.sock_sendall(mail, json.dumps(letter).encode() + b"\n")


async def _fetch(executor: Executor, workload: str) -> str:
    headers = {CLAIM_KEY_HEADER: executor.claim_key}
    try:
        return (await executor.client.api.request("GET", f"/v1/workloads/{workload}", headers=headers)).text
    except NotFound as error:
        raise Unavailable(str(error)) from None
