"""Clients that walk tasks through retries and clears, and keep every reply that they get."""

import asyncio
import itertools
import json
import random
import time
import uuid

import httpx

from attemptlog import Decision, Task
from attemptlog.base.aio import task_group
from attemptlog.base.errors import Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.interface import Message
from attemptlog.log.placement import partition_of
from tests.chaos.cluster import PARTITIONS, ChaosFailure
from tests.support.commands import OWNER, command

_TASKS_AT_ONCE = 4
_LAST_TRY = 6
_PAUSE_SECONDS = 0.4
_SECONDS_BETWEEN_CLEARS = 2


class Load:
    """One client for each partition goes through the APIs. One publishes to the wrong ones, and one clears jobs."""

    def __init__(self, cluster, gateway, jobs, seed):
        self.replies = []
        self.resent = 0
        # For each partition, when each answered request was sent and answered.
        self._answered = [[] for _ in range(PARTITIONS)]
        self._cluster = cluster
        self._gateway = gateway
        self._jobs = jobs
        self._random = random.Random(seed)
        self._names = itertools.count()
        self._stopping = False

    async def run(self):
        headers = {"Authorization": f"Bearer {self._cluster.stack.token}"}
        async with (
            httpx.AsyncClient(headers=headers, timeout=30, trust_env=False) as self._http,
            task_group() as clients,
        ):
            for partition in range(PARTITIONS):
                clients.create_task(self._drive(self._post, partition))
            clients.create_task(self._drive(self._misplace, None))
            await self._send(self._post, self._jobs.registrations())
            while not self._stopping:
                await asyncio.sleep(self._random.uniform(0, 2 * _SECONDS_BETWEEN_CLEARS))
                await self._send(self._post, [command("clear", self._random.choice(self._jobs.tasks))])

    async def clear_jobs(self):
        await self._send(self._post, [command("clear", task) for task in self._jobs.tasks])

    def stop(self):
        self._stopping = True

    def answered_since(self, moment):
        """Whether every partition has answered a request that was sent after this moment."""
        return all(times and times[-1][0] > moment for times in self._answered)

    def longest_silence(self, since):
        """The longest time, from `since` on, that any partition went without answering."""
        return max(
            later - earlier
            for times in self._answered
            for earlier, later in itertools.pairwise([since, *(at for _, at in times if at > since)])
        )

    async def _drive(self, send, partition):
        live = {}
        while not self._stopping:
            while len(live) < _TASKS_AT_ONCE:
                live[self._new_task(partition)] = None
            for decision in await self._send(send, [self._next_command(*item) for item in live.items()], partition):
                live[decision.task] = decision.live
                if decision.live.try_number > _LAST_TRY:
                    del live[decision.task]
            await asyncio.sleep(self._random.uniform(0, 2 * _PAUSE_SECONDS))

    async def _send(self, send, commands, partition=None):
        commands = [item | {"command_id": uuid.uuid4().hex} for item in commands]
        decisions = await self._until_answered(send, commands, partition)
        for sent, decision in zip(commands, decisions, strict=True):
            if decision.command_id != sent["command_id"] or decision.live is None:
                raise ChaosFailure(f"{sent} got the reply {decision}")
        self.replies += decisions
        return decisions

    async def _until_answered(self, send, commands, partition):
        async def once():
            sent_at = time.monotonic()
            decisions = await send(commands)
            if partition is not None:
                self._answered[partition].append((sent_at, time.monotonic()))
            return decisions

        def count(error):
            self.resent += len(commands)

        # Short pauses, so that a silence is the service's and not ours.
        return await retrying(once, longest_pause=0.3, on_outage=count)

    async def _post(self, commands):
        api = self._random.choice(self._cluster.of_role("api"))
        try:
            response = await self._http.post(f"{api.url}/v1/commands", json=commands)
        except httpx.TransportError as error:
            raise Unavailable(repr(error)) from None
        if response.is_server_error:
            if response.status_code != 503:
                self._cluster.mishaps.append(f"{api.name} answered {response.status_code}")
            raise Unavailable(response.text)
        return [Decision.from_json(json.dumps(item)) for item in response.raise_for_status().json()]

    async def _misplace(self, commands):
        """A key that is not the task's sends a command to any partition, as other partitioners do."""
        messages = [Message(json.dumps(item).encode(), b"%d" % self._random.getrandbits(32)) for item in commands]
        return await self._gateway.decide_all(messages)

    def _new_task(self, partition):
        while True:
            task = Task("chaos", "run", f"task-{next(self._names)}")
            if partition in (None, partition_of(task.key, PARTITIONS)):
                return task

    def _next_command(self, task, live):
        if live is None:
            return command("register", task, retries=2, retry_delay=0)
        attempt = {"attempt_id": str(live.attempt_id), **OWNER}
        choices = {
            "scheduled": [command("queue", task)],
            "queued": [command("start", task, **attempt)],
            "running": [
                command("heartbeat", task, **attempt),
                command("finish", task, state="up_for_retry", **attempt),
                command("finish", task, state="success", **attempt),
                # With no guard, only its command id keeps a second copy from clearing again.
                command("clear", task),
            ],
            "restarting": [command("finish", task, state="server_terminated", **attempt), command("clear", task)],
            "success": [command("clear", task)],
            "failed": [command("clear", task)],
        }
        return self._random.choice(choices.get(live.state, [command("schedule", task)]))
