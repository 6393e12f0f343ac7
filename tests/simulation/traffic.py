"""Clients that wait for decisions, and a careless publisher that does not."""

import asyncio
import json
from contextlib import suppress
from uuid import UUID

from attemptlog import Task
from attemptlog.base.errors import Unavailable
from attemptlog.log.interface import Message
from attemptlog.log.placement import partition_of
from tests.simulation.world import require
from tests.support.commands import OWNER, command

TASKS = [Task("etl", "r1", name) for name in ("extract", "load", "report", "clean")]
HEARTBEAT_TIMEOUT = 1
_POLICY = {"retries": 2, "retry_delay": 0, "heartbeat_timeout": HEARTBEAT_TIMEOUT, "infra_retries": 1}
_RIVAL = {"hostname": "worker-2", "pid": 2}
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


def clients(world, cluster):
    """A run is about ordinary tasks, or external ones, or tasks that share locks."""
    kind = world.random.choices(("ordinary", "external", "locks"), (8, 3, 1))[0]
    world.faults[f"{kind} traffic"] += 1
    if kind != "locks":
        moves = _external_moves if kind == "external" else _ordinary_moves
        return [_client(world, cluster, task, moves, lambda: True) for task in TASKS[:2]]
    limit = world.random.choice((1, 2))
    world.locks = {TASKS[0]: {"db": limit, "gpu": 1}, TASKS[1]: {"db": limit, "gpu": 1}, TASKS[2]: {"db": limit}}
    return [
        _client(world, cluster, task, _locked_moves, lambda: world.started >= world.locks.keys())
        for task in world.locks
    ]


def _policy(world, task):
    return _POLICY | {"locks": world.locks[task]} if task in world.locks else _POLICY


def _guarded(task, live, moves):
    return [command(kind, task, attempt_id=str(live.attempt_id), **fields) for kind, fields in moves]


def _ordinary_moves(world, task, live, number):
    dice = world.random
    if live is None:
        return [command("register", task, **_policy(world, task))]
    if live.state == "running":
        moves = [("heartbeat", OWNER), ("put-value", {"key": "k", "value": dice.randrange(99)}), dice.choice(_ENDINGS)]
    else:
        moves = _MOVES.get(live.state, [("clear", {})])
    return _guarded(task, live, moves)


def _locked_moves(world, task, live, number):
    """Once the faults stop, a task that has had its turn leaves the locks to the others."""
    if not world.faulty and task in world.started and live.state not in ("scheduled", "queued", "running"):
        return _guarded(task, live, _MOVES["restarting"])
    return _ordinary_moves(world, task, live, number)


def _external_moves(world, task, live, number):
    """Their scheduler may repeat a try, go back to an earlier one, or dispatch while a workload runs."""
    dice = world.random
    their_try = dice.randint(1, 3)
    pair = {"id": str(UUID(int=their_try + dice.choice((0, 0, 8)))), "try_number": their_try}
    dispatch = command("dispatch", task, external=pair, policy={"heartbeat_timeout": HEARTBEAT_TIMEOUT})
    if live is None:
        return [dispatch]
    launch = _guarded(task, live, [("queue", {}), ("start", OWNER), ("start", _RIVAL)])
    meddling = [
        dispatch,
        command("withdraw", task, workload=f"{task.task_id}-{dice.randint(max(0, number - 4), number)}"),
        command("observe", task, external=pair, state=dice.choice(("success", "failed", "null", "running"))),
        *_guarded(task, live, [("stop", {}), ("heartbeat-timeout", {})]),
    ]
    if live.state in ("running", "restarting"):
        ending = _guarded(task, live, [("finish", {"state": dice.choice(("success", "failed")), **OWNER})])
        return [*dice.sample(meddling, 2), launch[2], *ending[: dice.randrange(2)]]
    return [*launch, dice.choice(meddling)] if live.state in ("scheduled", "queued") else [dispatch, *launch[:2]]


async def _client(world, cluster, task, moves, is_done):
    """Drives a task, sending each request again until it is answered. The last one comes after the faults."""
    live, number, last = None, 0, False
    while not last:
        last = not world.faulty and is_done()
        commands = moves(world, task, live, number)
        commands = [it | {"command_id": f"{task.task_id}-{number + index}"} for index, it in enumerate(commands)]
        number += len(commands)
        decisions = await _request(cluster, [Message(json.dumps(it).encode(), task.key.encode()) for it in commands])
        world.replies += decisions
        require(
            [it.command_id for it in decisions] == [it["command_id"] for it in commands],
            f"a client of {task} got the reply to another command",
        )
        require(all(it.reason != "invalid" for it in decisions), "the traffic is malformed:", decisions)
        if any(it.type == "start" and it.accepted for it in decisions):
            world.started.add(task)
        live = decisions[-1].live
        await asyncio.sleep(world.random.uniform(0, 0.5) + any(it.reason == "locked" for it in decisions))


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
    if kind == "register":
        fields = _policy(world, task)
    if partition_of(task.key, log.partitions) != partition:
        world.faults["misplaced command"] += 1
    key = None if world.fault("keyless command", 0.4) else task.key.encode()
    return Message(json.dumps(command(kind, task, **fields)).encode(), key)
