"""Clients that wait for decisions, and a careless publisher that does not."""

import asyncio
import json
from contextlib import suppress

from attemptlog import Task
from attemptlog.base.errors import Unavailable
from attemptlog.log.interface import Message
from attemptlog.log.placement import partition_of
from tests.simulation.world import require
from tests.support.commands import OWNER, command

TASKS = [Task("etl", "r1", name) for name in ("extract", "load", "report", "clean")]
_POLICY = {"retries": 2, "retry_delay": 0, "heartbeat_timeout": 1, "infra_retries": 1}
_LAUNCH = [("schedule", {}), ("queue", {}), ("start", OWNER)]
_MOVES = {
    None: _LAUNCH,
    "up_for_retry": _LAUNCH,
    "scheduled": _LAUNCH[1:],
    "queued": _LAUNCH[2:],
    "restarting": [("finish", {"state": "server_terminated", **OWNER})],
    "deferred": [("resume", {})],
}
_ENDINGS = [
    *(("finish", {"state": state}) for state in ("up_for_retry", "up_for_retry", "success", "deferred")),
    ("executor-event", {"state": "failed"}),
    ("heartbeat-timeout", {}),
    ("clear", {}),
]
_MEDDLING = [("register", _POLICY), ("schedule", {}), ("clear", {}), ("mark", {"state": "failed"}), ("orphan", {})]


def _next_commands(dice, task, live):
    if live is None:
        return [command("register", task, **_POLICY)]
    if live.state == "running":
        moves = [("heartbeat", OWNER), ("put-value", {"key": "k", "value": dice.randrange(99)}), dice.choice(_ENDINGS)]
    else:
        moves = _MOVES.get(live.state, [("clear", {})])
    return [command(kind, task, attempt_id=str(live.attempt_id), **fields) for kind, fields in moves]


async def client(world, cluster, task):
    """Drives a task, sending each request again until it is answered. The last one comes after the faults."""
    live, number, last = None, 0, False
    while not last:
        last = not world.faulty
        commands = _next_commands(world.random, task, live)
        commands = [it | {"command_id": f"{task.task_id}-{number + index}"} for index, it in enumerate(commands)]
        number += len(commands)
        decisions = await _request(cluster, [Message(json.dumps(it).encode(), task.key.encode()) for it in commands])
        world.replies += decisions
        require(
            [it.command_id for it in decisions] == [it["command_id"] for it in commands],
            f"a client of {task} got the reply to another command",
        )
        live = decisions[-1].live
        await asyncio.sleep(world.random.uniform(0, 0.5))


async def _request(cluster, messages):
    while True:
        if cluster.gateway is not None:
            with suppress(Unavailable):
                return await cluster.gateway.decide_all(messages)
        await asyncio.sleep(0.2)


async def publisher(world, log):
    dice = world.random
    while world.faulty:
        partition = dice.randrange(log.partitions)
        with suppress(Unavailable):
            await log.append("commands", partition, [_stray(world, partition, log) for _ in range(dice.randint(1, 3))])
        await asyncio.sleep(dice.uniform(0, 0.8))


def _stray(world, partition, log):
    if world.fault("malformed command", 0.1):
        return Message(world.random.choice((b"", b"\xff{", b'{"type": "clear"}')))
    task, (kind, fields) = world.random.choice(TASKS), world.random.choice(_MEDDLING)
    if partition_of(task.key, log.partitions) != partition:
        world.faults["misplaced command"] += 1
    key = None if world.fault("keyless command", 0.4) else task.key.encode()
    return Message(json.dumps(command(kind, task, **fields)).encode(), key)
