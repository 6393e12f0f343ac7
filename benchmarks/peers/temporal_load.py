"""Runs in the Temporal client's environment: `temporal_load.py ADDRESS SECONDS` prints its rates as JSON.

It uses the bare gRPC calls, since an SDK worker would hold heartbeats back. Polling for an activity is its start.
"""

import asyncio
import math
import sys
import time
import uuid
from collections.abc import Awaitable, Callable
from datetime import timedelta

from temporalio.api.command.v1 import Command
from temporalio.api.enums.v1 import CommandType
from temporalio.api.workflowservice import v1 as api
from temporalio.client import Client

_CONCURRENCY = (8, 32)
_ACTIVITIES_PER_WORKFLOW = 5
_HEARTBEATS = 3
_CALLS = _HEARTBEATS + 2
_CALLER = {"namespace": "default", "identity": "benchmark"}
_PATIENCE = timedelta(seconds=70)


class Activities:
    """On a task queue of their own."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._service = client.workflow_service
        self._queue = {"name": uuid.uuid4().hex}
        self._workflows: list[str] = []

    async def schedule(self, at_least: float) -> int:
        """Returns how many it scheduled."""
        count = math.ceil(at_least / _ACTIVITIES_PER_WORKFLOW)
        await in_parallel(count, 8, self._start_workflow)
        await in_parallel(count, 8, self._schedule_activities)
        return count * _ACTIVITIES_PER_WORKFLOW

    async def start(self) -> bytes:
        request = api.PollActivityTaskQueueRequest(**_CALLER, task_queue=self._queue)
        if not (token := (await self._service.poll_activity_task_queue(request, timeout=_PATIENCE)).task_token):
            raise RuntimeError("Temporal handed out no activity")
        return bytes(token)

    async def heartbeat(self, token: bytes) -> None:
        request = api.RecordActivityTaskHeartbeatRequest(**_CALLER, task_token=token)
        await self._service.record_activity_task_heartbeat(request)

    async def complete(self, token: bytes) -> None:
        request = api.RespondActivityTaskCompletedRequest(**_CALLER, task_token=token)
        await self._service.respond_activity_task_completed(request)

    async def life_cycle(self) -> None:
        token = await self.start()
        for _ in range(_HEARTBEATS):
            await self.heartbeat(token)
        await self.complete(token)

    async def check(self) -> None:
        for workflow in self._workflows:
            if (await self._client.get_workflow_handle(workflow).describe()).raw_description.pending_activities:
                raise RuntimeError(f"workflow {workflow} still has activities")

    async def _start_workflow(self) -> None:
        self._workflows.append(workflow := uuid.uuid4().hex)
        queue, timeout = self._queue["name"], timedelta(seconds=120)
        await self._client.start_workflow("load", id=workflow, task_queue=queue, task_timeout=timeout)

    async def _schedule_activities(self) -> None:
        poll = api.PollWorkflowTaskQueueRequest(**_CALLER, task_queue=self._queue)
        task = await self._service.poll_workflow_task_queue(poll, timeout=_PATIENCE)
        activity = {
            "activity_type": {"name": "copy_table"},
            "task_queue": self._queue,
            "start_to_close_timeout": {"seconds": 3600},
            "heartbeat_timeout": {"seconds": 300},
        }
        commands = [
            Command(
                command_type=CommandType.COMMAND_TYPE_SCHEDULE_ACTIVITY_TASK,
                schedule_activity_task_command_attributes=activity | {"activity_id": str(number)},
            )
            for number in range(_ACTIVITIES_PER_WORKFLOW)
        ]
        done = api.RespondWorkflowTaskCompletedRequest(**_CALLER, task_token=task.task_token, commands=commands)
        await self._service.respond_workflow_task_completed(done)


async def in_parallel(times: int, concurrency: int, work: Callable[[], Awaitable[None]]) -> float:
    """Returns the seconds that it took."""
    turns, began = iter(range(times)), time.perf_counter()

    async def take_turns() -> None:
        for _ in turns:
            await work()

    await asyncio.gather(*(take_turns() for _ in range(concurrency)))
    return time.perf_counter() - began


async def mixed_rate(client: Client, concurrency: int, requests: float) -> float:
    activities = Activities(client)
    count = await activities.schedule(requests / _CALLS)
    seconds = await in_parallel(count, concurrency, activities.life_cycle)
    await activities.check()
    return count * _CALLS / seconds


async def main(address: str, seconds: float) -> None:
    client = await Client.connect(address)
    requests = seconds * await mixed_rate(client, _CONCURRENCY[0], 100 * seconds)
    print(max([await mixed_rate(client, concurrency, requests) for concurrency in _CONCURRENCY]))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], float(sys.argv[2])))
